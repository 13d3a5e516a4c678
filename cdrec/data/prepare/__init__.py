"""Raw events to a dataset."""
