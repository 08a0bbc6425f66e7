"""This machine's facts: its CPUs and caches, its limits, other work on it, and MPI launchers."""
