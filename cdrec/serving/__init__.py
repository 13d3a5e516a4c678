"""Lists, similar items, explanations, vectors and updates of a stored run."""
