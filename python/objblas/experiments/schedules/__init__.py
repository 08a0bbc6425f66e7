"""Ranking OpenMP schedules, on our own workloads or on the user's program."""
