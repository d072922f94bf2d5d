"""What a scheme says: each row's segment, and which segments train and which test in each round."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from fitline.terms.dataset import Dataset, Key
from fitline.terms.splits import FOLDS, PART_NAMES

# Past every ordinary segment. It is added to the segment of a row that may train, but whose prediction is arbitrary.
ASIDE = len(PART_NAMES) * FOLDS


@dataclass(frozen=True)
class Round:
    data: Dataset  # the rows as this round's model sees them
    train: tuple[int, ...]
    test: tuple[int, ...]  # each is scored apart, so that the spread of the errors is known


@dataclass(frozen=True)
class Scheme:
    name: str  # as a result's metrics give it
    data: Dataset  # the rows as the final model sees them
    segments: Key  # negative for a row that takes no part, as a test row never does
    rounds: tuple[Round, ...]
    training_rows: float  # of a typical round
    # Whether segments hold whole times or groups. Absorbed effects must then come from each round's own rows.
    is_keyed: bool = False

    def passes(self) -> Iterator[tuple[Dataset, list[Round]]]:
        """The rounds in order, with those that see the same rows together, so that one pass serves them."""
        for _, together in groupby(self.rounds, key=lambda each: id(each.data)):
            rounds = list(together)
            yield rounds[0].data, rounds
