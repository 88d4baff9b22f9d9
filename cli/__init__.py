"""The `tenure` command: parse, call, print."""
