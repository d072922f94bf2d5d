"""Is the target a quantity that varies smoothly?"""

import numpy as np
from scipy.special import bdtrc

from fitline.checks.case import Case
from fitline.checks.finding import LEVEL, Finding, NotApplicableError, evidence
from fitline.support.errors import counted

NAME = "continuous"
FEW_VALUES = 10
_PILE = 0.025  # the least share of the rows that makes a floor or a cap matter


def check(case: Case) -> Finding:
    values, counts = np.unique(case.target, return_counts=True)
    rows, target = len(case.target), (case.encoding.target,)
    if rows < 8:
        raise NotApplicableError("There are too few rows to tell.")
    if len(values) <= FEW_VALUES and rows >= 3 * len(values):
        better = {1: "There is nothing to predict; check --target.", 2: "Logistic regression suits a yes-or-no target."}
        return Finding(
            NAME,
            "warn",
            f"The target takes only {counted(len(values), 'distinct value')}, so predictions fall "
            "between or beyond them and the intervals are rough.",
            better.get(len(values), "Read predictions as averages; ordinal or count regression suits such a target."),
            target,
            evidence=evidence("count of the target's distinct values", len(values), None),
        )
    # A pile is an end value that is far more common than any of the values next to it.
    ends = [("floor", values[0], counts[0], counts[1:6].max()), ("cap", values[-1], counts[-1], counts[-6:-1].max())]
    chances = [2 * bdtrc(count - 1, count + beside, 0.5) for _, _, count, beside in ends]
    piles = [
        f"{count / rows:.0%} of the rows at a {end} of {value:.6g}"
        for (end, value, count, beside), chance in zip(ends, chances, strict=True)
        if chance < LEVEL and count >= max(_PILE * rows, 3 * beside)
    ]
    test = "binomial test of the rows at an end value against those at the commonest of the next five"
    found = evidence(test, ends[int(np.argmin(chances))][2], min(chances))
    if not piles:
        clear = (
            f"The target takes {counted(len(values), 'distinct value')} in {rows:,} rows, with no clear floor or cap."
        )
        return Finding(NAME, "ok", clear, evidence=found)
    return Finding(
        NAME,
        "warn",
        f"The target piles up, with {' and '.join(piles)}. A line runs through such a limit, which flattens the "
        "slopes and predicts impossible values.",
        "Find out why those rows sit at the limit. Model them apart, or use a censored (tobit) regression.",
        target,
        evidence=found,
    )
