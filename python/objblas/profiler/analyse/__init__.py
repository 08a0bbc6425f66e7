"""From what was recorded to rows and advice."""
