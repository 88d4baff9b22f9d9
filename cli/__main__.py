"""The start of a `tenure` process. `python -m tenure.cli` is how `tenure serve --local` starts its agent."""

import gc

# Imports make many objects and no garbage, which at the default of 700 would be scanned over and over.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def start() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from .main import main

    # Nor need they be scanned as the process exits.
    gc.freeze()
    main()


if __name__ == "__main__":
    start()
