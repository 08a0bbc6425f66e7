"""The timer, the runner that checks and times kernels, the roofs, and the scorer."""
