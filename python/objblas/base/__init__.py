"""Numbers, text, warnings and files. It knows no roofline, and needs the standard library alone."""
