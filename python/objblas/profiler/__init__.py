"""A user's program: sampling its time, counting its instructions, and judging its functions."""
