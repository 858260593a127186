"""From answers to a reply's bytes. Each slice of the rows is written by itself, and the pieces are never joined."""
