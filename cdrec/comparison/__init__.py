"""Runs, and other toolkits' results, to a comparison with significance tests."""
