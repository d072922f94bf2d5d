"""From the arguments of a public function to a table and its options."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

from fitline.options import Options
from fitline.passes.threads import limited
from fitline.support.errors import FitlineError
from fitline.tables.opening import arrays_beside, is_dask, is_name, open_table, paths_in
from fitline.tables.table import Table
from fitline.terms.formula import words_in

AnyOptions = TypeVar("AnyOptions", bound=Options)


@contextmanager
def opened(
    kind: type[AnyOptions],
    data: Any,
    target: Any,
    weights: Any,
    keywords: Mapping[str, Any],
    keys: Mapping[str, Any] | None = None,
) -> Iterator[tuple[Table, AnyOptions]]:
    """The table, and the options with the names of its target and weights. `keys` are further columns, as arrays."""
    arrays = arrays_beside(target, weights)
    given = iter(arrays)
    names = [None if each is None else str(each) if is_name(each) else next(given) for each in (target, weights)]
    options = kind.of({**keywords, "target": names[0], "weights": names[1]})
    arrays |= keys or {}
    if options.scheduler is not None and (not paths_in(data) or "-" in paths_in(data)):
        raise FitlineError("--scheduler has the workers read files. For a Dask collection, open a client first.")
    formula = options.formula or (names[0] if names[0] and "~" in names[0] else "")
    named = [*names, *(options.features or ()), *options.absorb, *options.group, *keywords.get("by", ()), options.time]
    expected = [name for name in (*named, *words_in(formula)) if name]
    has_levels = bool(options.absorb) or "|" in formula or "C(" in formula
    with limited(options.threads), ExitStack() as stack:
        if options.scheduler is None:
            as_cells = bool(options.categorical) or (has_levels and not is_dask(data))
            table = open_table(data, options, arrays, expected, as_cells=as_cells)
        else:
            from fitline.passes.cluster import CLUSTER, connected

            cluster = stack.enter_context(connected(options.scheduler))
            table = open_table(data, options, arrays, expected)
            table.runner, table.distant = cluster, CLUSTER
        yield table, options
