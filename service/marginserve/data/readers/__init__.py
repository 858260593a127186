"""One file for each format. A reader supplies raw columns, and gives no meaning to their values."""
