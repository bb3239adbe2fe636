"""Random and extra trees on 8-bit bins, in Numba."""
