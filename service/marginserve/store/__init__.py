"""Numbered, immutable versions of models on disk."""
