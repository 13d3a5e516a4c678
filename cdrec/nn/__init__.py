"""Layers and hand-tuned operations that know nothing of datasets."""
