"""HTML pages, each filled in from a template."""
