"""What a Python program adds to a recording: its own lines, and the code that numba makes."""
