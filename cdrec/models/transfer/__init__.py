"""Cross-domain baselines."""
