"""Alembic migrations of the log's tables."""
