"""One algorithm a file. Plain Python decides when to stop; compiled functions do the inner loops."""
