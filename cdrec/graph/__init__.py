"""Heterographs and aggregation over them. The only importer of DGL."""
