"""What a model is and how it scores rows. No files, no network, no compiler."""
