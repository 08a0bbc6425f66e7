"""Charts, each made of panels."""
