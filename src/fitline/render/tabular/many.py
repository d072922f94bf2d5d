"""Many fits as a table with a row for each. It is built from whole arrays, as it may have millions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from fitline.model.many import ManyFits
from fitline.support.devices import Array
from fitline.tables.cells.buffers import from_numpy, from_strings

_CELLS = 2**19  # in a piece


def header(fits: ManyFits) -> list[str]:
    """The keys keep their names. Any other column that would repeat one gets an underscore more."""
    own = ["rows", *fits.terms, *(f"{term}_std_error" for term in fits.terms), "r2", "residual_sd"]
    names = list(fits.keys)
    for name in (*own, *(["prediction"] if fits.predictions is not None else []), "note"):
        while name in names:
            name += "_"
        names.append(name)
    return names


def pieces(fits: ManyFits, *, whole: bool = False) -> Iterator[Any]:
    """Arrow tables of consecutive fits, in which a value that is undefined is null."""
    figures, names, (texts, places) = fits.figures, header(fits), fits.notes()
    columns = [*fits.keys.values(), figures.rows, *figures.estimates, *figures.errors, figures.r2, figures.residual_sd]
    columns += [] if fits.predictions is None else [fits.predictions]
    notes, length = from_strings(texts), len(fits) if whole else max(_CELLS // len(names), 1)
    for start in range(0, len(fits), length):
        own = slice(start, start + length)
        arrays = [
            *(as_arrow(each[own], fits.zones.get(name)) for name, each in zip(names, columns, strict=False)),
            notes.take(from_numpy(places[own])),
        ]
        yield pa.Table.from_arrays(arrays, names=names)


def as_arrow(values: Array, zone: str | None) -> Any:
    if values.dtype == object:
        return from_strings(values.tolist())
    if values.dtype == bool:
        return from_numpy(values.view(np.uint8)).cast(pa.bool_())
    if values.dtype == "datetime64[D]" and zone is None:
        return from_numpy(values.astype(np.int32)).view(pa.date32())
    if values.dtype.kind == "M":
        return from_numpy(values.astype("datetime64[us]").view(np.int64)).view(pa.timestamp("us", zone))
    return from_numpy(values, ~np.isnan(values) if values.dtype.kind == "f" else None)
