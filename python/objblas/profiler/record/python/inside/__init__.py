"""Runs inside the profiled Python, and tells python_frames.c which code is the user's.

That Python may be any CPython from 3.8, with no objblas in it. So this package uses the standard
library only, and as little of it as it can, since the user's program waits meanwhile.

It leaves notes in a folder, as Python literals, for notes.py to read.
"""
