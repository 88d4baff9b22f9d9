"""Wire schemas, HTTP routes and the Python client."""
