"""One runnable script a model. Installed as `cdrec.recipes`."""
