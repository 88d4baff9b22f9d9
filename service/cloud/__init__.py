"""Carries out what the scheduler decides about instances, through drivers."""
