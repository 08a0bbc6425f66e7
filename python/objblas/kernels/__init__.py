"""Loads the Fortran extension, checks arguments, and calls it."""
