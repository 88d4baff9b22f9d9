"""What if: runs the work that a log recorded through the core again, under other settings."""
