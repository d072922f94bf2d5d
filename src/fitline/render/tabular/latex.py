"""A table as a LaTeX `tabular`, which needs no package."""

import re
from collections.abc import Sequence

from fitline.render.tabular.grid import Grid, Heading, Starred
from fitline.support.errors import printable

_SIGNS = {"−": "-", "×": r"\times", "√": r"\surd", "≥": r"\geq", "≤": r"\leq", "≈": r"\approx", "²": "^2"}
_ESCAPES = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "#$%&_{}"},
        **{sign: f"${command}$" for sign, command in _SIGNS.items()},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",  # the default text font has no straight one
    }
)
_LIGATURE = re.compile(r"([-,])(?=\1)")


def latex(grid: Grid) -> str:
    lines = [rf"\begin{{tabular}}{{{''.join(map(_alignment, grid.headings))}}}", r"\hline"]
    for rows in ([grid.header], grid.shown(grid.rows), grid.shown(grid.footer)):
        if rows:
            lines += [*map(_row, rows), r"\hline"]
    if grid.note:
        lines.append(rf"\multicolumn{{{len(grid.headings)}}}{{l}}{{\footnotesize {_escaped(grid.note)}}} \\")
    return "\n".join([*lines, r"\end{tabular}", ""])


def _alignment(heading: Heading) -> str:
    if heading.holds == "prose":
        return r"p{0.33\linewidth}"
    if heading.holds == "printed":
        return "c"
    return "l" if heading.is_words else "r"


def _row(cells: Sequence[str | Starred]) -> str:
    line = " & ".join(_escaped(cell) if isinstance(cell, str) else _number(cell) for cell in cells)
    # The end of the row before would take a bracket or a star for its own argument.
    guard = "{}" if line.lstrip().startswith(("[", "*")) else ""
    return rf"{guard}{line} \\"


def _escaped(text: str) -> str:
    return _LIGATURE.sub(r"\1{}", printable(text).translate(_ESCAPES))


def _number(cell: Starred) -> str:
    digits = re.sub(r"e([-+]\d+)", lambda found: rf"{{\times}}10^{{{int(found[1])}}}", cell.digits.replace(",", "{,}"))
    return f"${digits}{{}}^{{{cell.stars}}}$" if cell.stars else f"${digits}$"
