"""What a tuned library takes on a GPU, as against the least that the roofs allow."""
