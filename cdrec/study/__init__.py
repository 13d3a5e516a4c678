"""Work on many runs."""
