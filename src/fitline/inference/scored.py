"""Rows with their residuals and leverage, and the closed forms that follow from those."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitline.inference.predictor import Predictor
from fitline.inference.uncertainty import Uncertainty
from fitline.support.devices import AnyArray, Array, beside, namespace, to_host
from fitline.terms.rows import Rows, joined

SELF_FITTED = 1 - 1e-8  # a leverage from which a row fixes its own prediction, so that leaving it out is undefined


@dataclass(frozen=True, slots=True)
class Scored:
    """Residuals are on the scale that was fitted: that of the logarithm, for a log target."""

    rows: Rows
    residuals: AnyArray
    leverage: AnyArray  # 0 where the model has none

    @staticmethod
    def of(predictor: Predictor, rows: Rows, *, leverage: bool = True) -> "Scored":
        equation, xp = predictor.equation, namespace(rows.target)
        residuals, leverages = [], []
        for block in equation.blocks(rows, copies=6):
            expanded = equation.expand(block.values)
            residuals.append(equation.residuals(block, expanded))
            if leverage and predictor.uncertainty:
                leverages.append(predictor.leverage(block, expanded))
        joint = xp.concat(residuals)
        return Scored(rows, joint, xp.concat(leverages) if leverages else xp.zeros_like(joint))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def fitted(self) -> AnyArray:
        xp = namespace(self.residuals)
        return xp.asarray(self.rows.target[:, 0] - self.residuals, dtype=xp.float64)

    @property
    def weighted(self) -> AnyArray:
        """The residuals on the scale of a row of weight 1."""
        return self.residuals if self.rows.weights is None else self.residuals * self.rows.weights**0.5

    @property
    def slack(self) -> AnyArray:
        """1 - leverage, and NaN for a row that fits itself."""
        xp = namespace(self.leverage)
        return xp.where(self.leverage < SELF_FITTED, 1 - self.leverage, xp.nan)

    def studentised(self, uncertainty: Uncertainty) -> AnyArray:
        """Each residual over its standard error, as estimated from the other rows."""
        scaled = self.weighted / self.slack**0.5
        with np.errstate(all="ignore"):
            rss, df = uncertainty.variance * uncertainty.df, uncertainty.df / uncertainty.copies
            others = (rss - scaled**2).clip(min=0.0) / (df - 1)
            return scaled / others**0.5

    def cooks_distance(self, uncertainty: Uncertainty, rank: int) -> AnyArray:
        with np.errstate(all="ignore"):
            return (
                (self.weighted / self.slack) ** 2 * self.leverage / (uncertainty.variance * uncertainty.copies * rank)
            )

    def take(self, which: Array) -> "Scored":
        there = beside(self.residuals, which)
        return Scored(self.rows.take(which), self.residuals[there], self.leverage[there])

    def on_host(self) -> "Scored":
        return Scored(self.rows.on_host(), to_host(self.residuals), to_host(self.leverage))


def joined_scores(pieces: Sequence[Scored]) -> Scored:
    residuals = np.concatenate([each.residuals for each in pieces])
    leverage = np.concatenate([each.leverage for each in pieces])
    return Scored(joined([each.rows for each in pieces]), residuals, leverage)
