"""Turns state into what the API returns. These run in the server for the present, and in the reader for the past."""
