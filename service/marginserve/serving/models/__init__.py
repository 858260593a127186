"""Which versions are loaded, and which one answers. Nothing here knows of HTTP."""
