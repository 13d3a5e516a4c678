"""From a dataset to a decision: which sources help, and which model to use."""
