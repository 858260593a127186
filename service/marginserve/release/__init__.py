"""From a recipe to a version in the store: train, pass the gate, publish, report."""
