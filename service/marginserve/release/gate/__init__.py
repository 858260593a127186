"""Reasons not to let a new version go live. `review` gathers them, and each other check has a file."""
