"""One recipe on one dataset: train it, test it, store it and open it again."""
