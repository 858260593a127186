"""numba's compiler, less the work that the solvers do not need. The first training waits for it."""
