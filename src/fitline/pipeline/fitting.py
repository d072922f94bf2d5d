"""The pipeline: table -> terms -> summary -> solver -> statistics and checks -> result."""

import operator
from dataclasses import replace

from fitline.inference.residuals import Sampler
from fitline.model.result import Fitted, Inputs, RowCounts
from fitline.options import Options
from fitline.pipeline.assessing import assess, sample_size
from fitline.pipeline.describing import describe, notes
from fitline.pipeline.solving import solve
from fitline.search.choice import choose, makes_choice
from fitline.tables.opening import surveying_if_surprised
from fitline.tables.table import Table
from fitline.terms.design import learn
from fitline.terms.encoding import Encoding
from fitline.terms.rows import Rows, joined


def fit_table(table: Table, settings: Options, inputs: Inputs) -> Fitted:
    return surveying_if_surprised(lambda survey: _fit(table, settings, inputs, survey))


def _fit(table: Table, settings: Options, inputs: Inputs, survey: bool) -> Fitted:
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
    inputs = replace(inputs, habits=dict(design.reader.habits))
    return Fitted(result, assessment.predictor, inputs, assessment.sample, solved.fit.summary.rows, result.named_rows())


def sample_table(table: Table, settings: Options) -> tuple[Encoding, Rows, int]:
    """What a fit would see, without one: the encoding, a sample of the used rows, and their number."""

    def sample(survey: bool) -> tuple[Encoding, Rows, int]:
        design = learn(table, settings, survey=survey, folds=False)
        total = design.data.used_rows()
        sampler = Sampler(total / sample_size(len(design.encoding.columns)), settings.seed)
        return (
            design.encoding,
            joined(design.data.reduce(lambda rows: [rows.take(sampler.chosen(rows))], operator.add)),
            total,
        )

    return surveying_if_surprised(sample)
