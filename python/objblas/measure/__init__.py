"""Host facts, the timer, roofs and experiments."""
