"""A model's inputs. Each kind of feature is one file here, and a line in the table of `kinds`."""
