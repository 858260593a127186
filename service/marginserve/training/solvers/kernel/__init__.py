"""The kernel SVM. `smo` steers, and the other files do its steps and its kernel values."""
