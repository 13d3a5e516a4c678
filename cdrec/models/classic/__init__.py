"""Classic recommenders: popularity, neighbours and factorisations."""
