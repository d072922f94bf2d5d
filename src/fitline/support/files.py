"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fitline.support.errors import FitlineError, quoted
from fitline.support.folders import is_folder

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse a destination that is a folder, lies in no folder, or is one of the inputs or within one."""
    target = Path(os.path.expanduser(path))
    if os.path.isdir(target):
        raise FitlineError(f"Cannot write {quoted(path)}: it is a folder. Give a file name.")
    if not os.path.isdir(target.parent):
        raise FitlineError(f"Cannot write {quoted(path)}: its folder does not exist. Create it, or give another path.")
    for given in inputs:
        source = Path(os.path.realpath(os.path.expanduser(given)))
        # A file in a folder may be a link to one elsewhere.
        files = source.rglob("*") if is_folder(given) else [source]
        if os.path.exists(target) and any(os.path.exists(each) and target.samefile(each) for each in files):
            raise FitlineError(f"Cannot write {quoted(path)}: it is an input, and would be lost. Give another path.")
        if source in Path(os.path.realpath(target)).parents:
            raise FitlineError(
                f"Cannot write {quoted(path)}: it would become part of the input {quoted(given)}. Give another path."
            )


def check_apart(outputs: Mapping[str, str | None], inputs: Sequence[PathLike]) -> None:
    """`check_writable` for each option's path, of which no two may be the same file."""
    taken: dict[str, str] = {}
    for option, path in outputs.items():
        if path is not None:
            check_writable(path, inputs)
            if (first := taken.setdefault(os.path.realpath(path), option)) != option:
                raise FitlineError(f"{first} and {option} name the same file. Give each its own.")


def check_ending(path: PathLike | None, written: str) -> None:
    """A file under the ending of another format would not open."""
    if path and os.fspath(path).lower().endswith((".xlsx", ".xls", ".ods", ".parquet", ".gz", ".pdf", ".docx", ".png")):
        raise FitlineError(
            f"Cannot write {quoted(path)}: this output is {written}. End the name in .{written.lower()}."
        )


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """A draft that takes the place of `path` only if the block ends well."""
    check_writable(path, inputs)
    given = Path(os.path.expanduser(path))
    target = Path(os.path.realpath(given))
    draft = target.with_name(f".fitline-{os.urandom(6).hex()}.tmp")
    try:
        if given.exists() and not given.is_file():
            # A pipe or a device has no old contents, and must not be replaced by a file.
            with given.open("wb") as stream:
                yield stream
            return
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FitlineError(f"Cannot write {quoted(path)}: {error.strerror or error}. Give another path.") from None
    finally:
        if os.path.exists(draft):
            draft.unlink()
