"""The pipeline: table -> terms -> summary -> solver -> statistics and checks -> result."""

from dataclasses import replace

from fitline.assessing import assess
from fitline.describing import describe, notes
from fitline.result import Fitted, Inputs, RowCounts
from fitline.selection.choice import choose, makes_choice
from fitline.settings import Settings
from fitline.solving import solve
from fitline.tables.opening import surveying_if_surprised
from fitline.tables.table import Table
from fitline.terms.design import learn


def fit_table(table: Table, settings: Settings, inputs: Inputs) -> Fitted:
    return surveying_if_surprised(lambda survey: _fit(table, settings, inputs, survey))


def _fit(table: Table, settings: Settings, inputs: Inputs, survey: bool) -> Fitted:
    design = learn(table, settings, survey=survey, folds=makes_choice(settings))
    choice = choose(design, settings)
    solved = solve(design, choice, settings)
    assessment = assess(design, choice, solved, settings)

    read, used = sum(design.data.counts.read), sum(design.data.counts.used)
    result = replace(
        describe(solved, assessment, RowCounts(read, used, read - used), choice.degree),
        left_out=design.left_out + choice.dropped + solved.left_out,
        degrees=choice.degrees,
        target_by_default=settings.target is None,
        source=table.description,
        notes=tuple(notes(design, assessment, settings)),
    )
    return Fitted(result, assessment.predictor, replace(inputs, habits=dict(design.reader.habits)), assessment.sample)
