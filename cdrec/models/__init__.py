"""Networks and losses, one file a model."""
