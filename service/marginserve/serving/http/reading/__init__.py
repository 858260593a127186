"""From a request's bytes to rows that a model can read."""
