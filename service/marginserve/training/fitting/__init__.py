"""From vectors and options to a model: the problems that each algorithm gives its solvers."""
