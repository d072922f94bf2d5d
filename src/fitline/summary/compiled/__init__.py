"""Loops for large inputs. Importing any module here loads numba."""

import sys


def available() -> bool:
    """False where numba is told to compile nothing, as by NUMBA_DISABLE_JIT=1. The loops do not run as Python."""
    from numba import config

    return not config.DISABLE_JIT


def is_loaded() -> bool:
    return f"{__name__}.machinery" in sys.modules and available()
