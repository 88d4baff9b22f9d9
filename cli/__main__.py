"""`python -m tenure.cli`, which is how `tenure serve --local` starts its agent."""

from .main import main

main()
