"""A last row that is the sum of the others is refused, and no other row is."""

import numpy as np
import pytest
from test_files import xlsx
from test_files_support import opened

from fitline.support.errors import FitlineError
from fitline.tables.sources import text_piece


def text(rows, separator=","):
    header = [f"c{at}" for at in range(len(rows[0]))]
    return "".join(separator.join(map(str, row)) + "\n" for row in [header, *rows])


def with_sums(values):
    return np.vstack([values, values.sum(axis=0)])


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("rows", [4, 30, 199, 200, 399, 5000])
@pytest.mark.parametrize("mean", [0, 50])
@pytest.mark.parametrize("digits", [1, 2, 12])
def test_rounded_sums_at_any_size(tmp_path, random, rows, mean, digits):
    table = with_sums(random.normal(mean, 20, (rows, 3))).round(digits).tolist()
    with pytest.raises(FitlineError, match=f"Row {rows + 1} of .* totals"):
        opened(tmp_path, text(table))
    opened(tmp_path, text(table[:-1]))


@pytest.mark.parametrize(
    "last",
    [
        lambda x, y: ["", x.sum(), y.sum()],
        lambda x, y: ["All regions", x.sum(), y.sum()],
        lambda x, y: ["", "", y.sum()],
        lambda x, y: ["", x.mean().round(1), y.sum()],
    ],
)
@pytest.mark.parametrize("notes", [[], [["Source: our books", "", ""]]])
def test_totals_among_other_cells(tmp_path, random, last, notes):
    x, y = random.integers(10, 99, (2, 20)).astype(float)
    rows = [*(["north", *pair] for pair in zip(x, y, strict=True)), last(x, y), *notes]
    for contents in (text(rows), text(rows, ";").replace(".", ","), xlsx(data=[["a", "b", "c"], *rows])):
        with pytest.raises(FitlineError, match="Row 21 of"):
            opened(tmp_path, contents)


def test_totals_of_money_with_gaps(tmp_path):
    amounts = [1200.5, None, 310.25, 4100, 95.75, 880]
    rows = [[at, "NA" if each is None else f'"${each:,.2f}"'] for at, each in enumerate(amounts)]
    with pytest.raises(FitlineError, match="Row 7 of"):
        opened(tmp_path, text([*rows, ["", '"$6,586.50"']]))


@pytest.mark.parametrize(
    "columns",
    [
        [[1, 2, 3], [2, 4, 6]],
        [[1, 2, 3, 6], [2, 4, 6, 12]],
        [[500, 1000, 1500, 3000]],
        [[0, 5, 10, 15, 20, 50], [11, 14, 19, 22, 31, 64]],
        [[2**at for at in range(20)], [3 * 2**at for at in range(20)]],
        [[1, *(2**at for at in range(12))]] * 2,
        [[*range(1, 31), 465], [*range(100, 130), 170]],
        [[0] * 9, [0, 0, 0, 1, 0, 0, 0, 0, 1]],
        [[1e308] * 5 + [1.7e308], [1, 2, 3, 4, 5, "inf"]],
    ],
)
def test_an_ordinary_last_row_stays(tmp_path, columns):
    opened(tmp_path, text(list(zip(*columns, strict=True))))


def test_small_random_tables_stay(tmp_path, random):
    for _ in range(300):
        low, rows, columns = random.choice([-9, 0, 1]), random.integers(3, 9), random.integers(2, 4)
        opened(tmp_path, text(random.integers(low, 10, (rows, columns)).tolist()))


def test_a_growing_file_is_not_parsed_to_look_for_totals(tmp_path, monkeypatch):
    monkeypatch.delattr(text_piece.TextPiece, "load")
    opened(tmp_path, text([[at, at * at] for at in range(20_000)]))
