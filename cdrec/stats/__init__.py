"""Paired tests, equivalence tests and Holm's correction for any per-user table."""
