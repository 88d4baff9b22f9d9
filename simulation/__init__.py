"""Drives the real core on a virtual clock."""
