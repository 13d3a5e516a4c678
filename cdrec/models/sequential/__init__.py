"""Next-item models."""
