"""gunicorn, its worker, and what stands between a socket and the Flask app."""
