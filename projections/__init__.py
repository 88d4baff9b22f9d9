"""Read models folded from events: in memory for the scheduler, in SQL for audit."""
