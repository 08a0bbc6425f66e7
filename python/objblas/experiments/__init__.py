"""One function for each measuring command. Each returns its results, and prints nothing."""
