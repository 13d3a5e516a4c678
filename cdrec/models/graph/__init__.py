"""Graph encoders of one domain."""
