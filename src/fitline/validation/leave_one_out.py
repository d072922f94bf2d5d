"""Leave-one-out: each row is tested by least squares on all the others, which has a closed form."""

from dataclasses import replace

from fitline.inference.metrics import Errors, Metrics
from fitline.inference.predictor import Predictor
from fitline.inference.residuals import Watcher, errors_of
from fitline.inference.scored import Scored


def watcher(predictor: Predictor) -> Watcher:
    def errors(_: Scored, fitted: Scored) -> Errors:
        return errors_of(predictor, replace(fitted, residuals=fitted.residuals / fitted.slack))

    return errors


def metrics(errors: Errors, rows: int) -> Metrics:
    """A row that fits itself cannot be predicted from the others, and is counted as left out."""
    return replace(errors.metrics(), method="leave-one-out", left_out=rows - errors.rows)
