"""Fusion, and the walk that it builds on."""
