"""Watching a program run: the sampler for its times, and a counter for its work."""
