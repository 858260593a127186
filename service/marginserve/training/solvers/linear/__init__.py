"""The linear SVM. `solver` lays the rows out and picks between coordinate descent and Newton's method."""
