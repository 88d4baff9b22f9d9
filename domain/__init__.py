"""Values, events, aggregates and their invariants. No I/O and no clock."""
