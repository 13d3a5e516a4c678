"""Studies: tuning and training many models on many datasets, locally or on Ray."""
