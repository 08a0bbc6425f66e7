"""Tries settings and compiler flags on the user's program, and keeps those that help."""
