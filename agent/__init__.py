"""Runs granted commands on a node."""
