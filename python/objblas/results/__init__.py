"""The result row, and the files that hold rows."""
