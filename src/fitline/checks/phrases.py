"""Pieces of advice that several checks word alike."""

import shlex


def gain(before: float, after: float, measure: str = "RMSE", *, is_estimate: bool = False) -> str:
    share = 1 - after / before
    percent = "over 99%" if share > 0.99 else f"{share:.0%}"
    about = "about " if is_estimate else ""
    return f"held-out {measure} falls {percent}, from {figure(before)} to {about}{figure(after)}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= value < 1e12 else f"{value:.4g}"


def typed(option: str, value: str) -> str:
    """An option as it is typed into a shell."""
    return f"{option} {shlex.quote(value)}"
