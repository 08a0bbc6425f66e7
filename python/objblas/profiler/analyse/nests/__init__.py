"""What was observed of a nest of loops: its dependences, its accesses and its time."""
