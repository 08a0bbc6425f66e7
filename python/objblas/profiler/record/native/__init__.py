"""The native counter: it runs instrumented copies of a program's hot functions, on x86-64.

Python plans the copies, and the library built from runtime/ puts them into the running program.
"""
