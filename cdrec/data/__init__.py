"""Read, filter, split, audit and store a dataset. Never imports torch."""
