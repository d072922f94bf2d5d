"""Loops for large inputs. Importing any module here loads numba."""
