"""Checks the values in a body, and turns it into the domain's terms."""
