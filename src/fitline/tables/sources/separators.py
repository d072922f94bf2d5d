"""Which character separates the cells of a text file."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from fitline.support.errors import FitlineError, quoted
from fitline.support.limits import PENALISED_TERMS, SUMMARY_TERMS
from fitline.tables.cells.values import kind_of
from fitline.tables.sources.records import NO_SEPARATOR, SPACES, UnclosedQuoteError, is_blank, records
from fitline.tables.sources.shape import SAMPLE_ROWS, TELLING_CELLS, Hints, Row, find_header, usual_width

# The rarer in ordinary text, the earlier: of two that split a file equally well, the first wins.
SEPARATORS = ("\t", ";", "|", ",", SPACES)
_SPELLED = {"tab": "\t", "\\t": "\t", "space": SPACES, "spaces": SPACES}


@dataclass(frozen=True)
class SplitRows:
    """A file's first rows that are not blank, as one separator splits them."""

    separator: str
    rows: list[Row]
    ends: list[int]  # the byte at which each row ends


def given_separator(option: str) -> str:
    separator = _SPELLED.get(option.lower(), option)
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n\0':
        raise FitlineError(
            f'--separator {quoted(option)} cannot separate cells. Give one sign such as ";", tab or space.'
        )
    return separator


def refuse_too_wide(head: bytes, hints: Hints, source: str) -> None:
    """Splitting a million columns takes many seconds, in vain unless a target and features are named among them.

    Near the limit the fit itself decides, as it knows which columns are excluded.
    """
    if len(head) < PENALISED_TERMS or len(hints.expected) > 1:
        return
    for separator in SEPARATORS:
        counts = [line.count(separator.encode()) for line in head.splitlines()[:SAMPLE_ROWS]]
        # A long cell may hold as many signs, but not in the first line, nor equally many in two.
        if max(counts) > 1.1 * PENALISED_TERMS and (counts[0] == max(counts) or counts.count(max(counts)) > 1):
            raise FitlineError(
                f"{source} has about {max(counts) + 1:,} columns, and the limit is {SUMMARY_TERMS:,}, or "
                f"{PENALISED_TERMS:,} with a penalty. Choose among them with --target and --features."
            )


def split_rows(head: bytes, separator: str) -> SplitRows:
    found = SplitRows(separator, [], [])
    # The reader reports an unclosed quote, with its row.
    with suppress(UnclosedQuoteError):
        for cells, end in records(head, separator):
            if not is_blank(cells):
                found.rows.append([cell.decode().strip() for cell in cells])
                found.ends.append(end)
                if len(found.rows) == SAMPLE_ROWS:
                    break
    return found


def best_split(head: bytes, hints: Hints) -> SplitRows:
    splits = [split_rows(head, separator) for separator in SEPARATORS if separator.encode() in head]
    splitting = [each for each in splits if 2 * sum(len(row) > 1 for row in each.rows) >= max(1, len(each.rows))]
    others = [each for each in splitting if each.separator != SPACES]
    # Spaces occur in any text, so they count only where they set values apart and no rarer sign splits every row.
    if any(each.separator != "," and len({len(row) for row in each.rows}) == 1 for each in others):
        splitting = others
    splitting = [each for each in splitting if each.separator != SPACES or _sets_values_apart(each.rows, hints)]
    single = split_rows(head, NO_SEPARATOR)
    if single.rows and _is_one_column(single.rows, splitting, hints):
        return single
    if len(splitting) > 1:
        return max(splitting, key=lambda each: _merit(each.rows, hints))
    return splitting[0] if splitting else single


def _sets_values_apart(rows: Sequence[Row], hints: Hints) -> bool:
    if 2 * sum(any(cell.endswith(SEPARATORS) for cell in row) for row in rows) > len(rows):
        return False  # They only pad another separator.
    return usual_width(rows) > 1 and any(hints.has_values(row) or hints.matches(row) > 1 for row in rows)


def _is_one_column(lines: Sequence[Row], splitting: Sequence[SplitRows], hints: Hints) -> bool:
    """One name above cells that only seem split: 2,5 or New York."""
    if len(hints.expected) == 1 and hints.matches(lines[0]):
        # A title may happen to be the name of a column.
        return not any(hints.matches(row) for each in splitting for row in each.rows if len(row) > 1)
    is_unsplit = all(len(each.rows[0]) == 1 for each in splitting)
    return is_unsplit and all(kind_of(line[0], hints.markers) != "text" for line in lines[1:])


def _merit(rows: Sequence[Row], hints: Hints) -> tuple[int, bool, int]:
    """The right separator finds the expected names, gives a header as wide as the rows, and keeps values whole."""
    header, _ = find_header(rows, hints)
    in_values = sum(len(cell) for row in rows[-20:] for cell in row[:TELLING_CELLS] if hints.has_values([cell]))
    return hints.matches(header or ()), header is not None and len(header) == usual_width(rows), in_values
