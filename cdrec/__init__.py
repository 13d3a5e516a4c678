"""Cross-domain recommendation on DGL."""

__version__ = "0.1.0"
