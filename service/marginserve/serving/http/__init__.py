"""Requests and replies: the routes, their schemas, and the server that carries them."""
