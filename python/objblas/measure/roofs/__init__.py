"""This machine's roofs: probing them, checking them and caching them."""
