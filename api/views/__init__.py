"""Turns state into what the API returns: in the server for the present, in the reader for the past."""
