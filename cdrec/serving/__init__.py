"""Lists, explanations and vectors from a stored run."""
