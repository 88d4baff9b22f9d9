"""The web interface: pages that the reader renders from the views of the API, with charts as SVG."""
