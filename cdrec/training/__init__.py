"""The one training loop, with its samplers and settings. Never sees the test split."""
