"""The sizes past which a fit is refused."""

from fitline.support.errors import FitlineError, counted

SUMMARY_TERMS = 10_000  # a summary holds terms² numbers
FOLD_TERMS = 3_000  # cross-validation holds thirty summaries
PENALISED_TERMS = 100_000  # a penalised fit with more terms than rows needs no summary
HELD_CELLS = 250_000_000  # rows × terms for a solver that holds the rows: 2 GB
EACH_TERMS = 200  # of a fit for each group or window, whose solver suits many small fits
REFINED_WINDOW = 5_000  # rows of a window that may be fitted alone, which takes a time that grows with them
DEGREE = 100
ABSORBED_LEVELS = 10_000_000  # of one category: codes travel as float32, which holds whole numbers to 16 million
AUTO_LEVELS = 100_000  # of text that --auto takes unasked
FORMULA_LENGTH = 100_000  # characters
FORMULA_PRODUCTS = 200_000  # that its operators may form, counting those that repeat
NESTING = 30  # brackets and signs, one inside another
OPERATIONS = 100  # in one chain, such as a sum
SQL_CHARACTERS = 2_000_000  # a database takes seconds to plan so much, and tries a CASE's levels one by one


def check_terms(terms: int, most: int = SUMMARY_TERMS, purpose: str = "") -> None:
    if terms > most:
        count = f"{terms:,}" if terms < 10**15 else "over 10^15"
        raise FitlineError(
            f"The model would have {count} terms, and the limit{purpose} is {most:,}. "
            "Lower --degree, choose fewer columns with --features or --exclude, or --absorb a large category."
        )


def check_absorbed(levels: int, terms: int) -> None:
    if levels * (terms + 1) > HELD_CELLS:
        raise FitlineError(
            f"Absorbing takes a sum for each level and term, and {levels:,} levels × {terms:,} terms is over the limit "
            f"of {HELD_CELLS:,} numbers. Absorb the other large categories too, or use fewer terms."
        )


def check_groups(groups: int, terms: int, bound: str = "") -> None:
    if groups * (terms + 2) ** 2 > HELD_CELLS:
        raise FitlineError(
            f"Each group takes (terms + 2)² numbers, and {bound}{groups:,} groups of {counted(terms, 'term')} are "
            f"over the limit of {HELD_CELLS:,}. Use fewer terms, or fit some of the groups at a time."
        )


def check_windows(rows: int, cells: int) -> None:
    if rows * cells > 2 * HELD_CELLS:
        raise FitlineError(
            f"Windows hold each row and its fit in memory, and at least {rows:,} rows of {cells} numbers are over the "
            f"limit of {2 * HELD_CELLS:,}. Use fewer terms, or fit some of the rows or groups at a time."
        )


def check_held(rows: int, terms: int, solver: str, bound: str = "") -> None:
    if rows * terms > HELD_CELLS:
        raise FitlineError(
            f"{solver} holds the rows in memory, and {bound}{rows:,} rows × {terms:,} terms is over its limit of "
            f"{HELD_CELLS:,} numbers. Use fewer rows or columns, or a lower --degree."
        )


def check_sql(characters: int) -> None:
    if characters > SQL_CHARACTERS:
        raise FitlineError(
            f"This model is too large for one SQL expression: it takes at least {characters:,} characters, and the "
            f'limit is {SQL_CHARACTERS:,}. If it has a large category, load its "levels" table into the database and '
            "join that. Otherwise fit fewer terms."
        )
