"""Pieces of advice that several checks word alike."""

import shlex


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e12 else f"{value:.4g}"


def typed(option: str, value: str) -> str:
    """An option as it is typed into a shell."""
    return f"{option} {shlex.quote(value)}"
