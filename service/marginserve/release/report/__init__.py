"""What training tells a person: in the terminal, and as a page."""
