"""Reading a program's files: symbols, source lines and machine instructions."""
