"""Choosing between options, on the training rows alone."""
