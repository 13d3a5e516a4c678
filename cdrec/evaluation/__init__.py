"""The one evaluator: scores to ranks, ranks to metrics."""
