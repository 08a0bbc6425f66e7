"""A whole language model on the roofline."""
