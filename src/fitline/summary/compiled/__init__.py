"""Loops for large inputs. Importing any module here loads numba."""


def available() -> bool:
    """False where numba is told to compile nothing, as by NUMBA_DISABLE_JIT=1. The loops do not run as Python."""
    from numba import config

    return not config.DISABLE_JIT
