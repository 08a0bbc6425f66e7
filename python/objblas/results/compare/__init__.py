"""What changed between two sets of rows."""
