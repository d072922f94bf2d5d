"""What the XML of a workbook says of its sheets, before the library sets memory aside for their empty cells."""

import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from html import unescape
from typing import IO
from xml.etree import ElementTree
from zipfile import ZipFile

LARGEST_BYTES = 200 << 20  # once unpacked
MOST_CELLS = 10_000_000
# The row and column of a merged range's first cell and of its last, from 0.
MergedRange = tuple[tuple[int, int], tuple[int, int]]

_XLSX_CELL = re.compile(rb"""r=["']([A-Z]+)([0-9]+)["'][^>/]*>""")  # one that holds something
_ODS_SHEET = re.compile(rb"""<table:table\s[^>]*?table:name=(["'])([^>]*?)\1[^>]*(?<!/)>""")
_ODS_ROW_OR_CELL = re.compile(rb"<table:(?:table-(row)|(?:covered-)?table-cell)([\s/][^>]*|)>")
_ODS_COUNT = re.compile(rb"""number-([a-z-]+)=["']([0-9]+)""")


@dataclass(frozen=True)
class Outline:
    stream: IO[bytes]  # the workbook as the library may open it
    is_too_large: Callable[[str], bool] = lambda name: False
    # By sheet, for the format in which the library does not read them.
    merges: dict[str, list[MergedRange]] | None = None


def outline(stream: IO[bytes]) -> Outline | None:
    """None where what the library unpacks for any sheet is already past the limit."""
    if stream.read(2) != b"PK":
        return Outline(stream)
    archive = ZipFile(stream)
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    members = _xlsx_members(archive) if "xl/workbook.xml" in sizes else {}
    room = LARGEST_BYTES - sum(size for member, size in sizes.items() if member not in members.values())
    if room < 0:
        return None
    if "content.xml" in sizes:
        return _outline_of_ods(archive, stream)

    def is_too_large(name: str) -> bool:
        return name in members and (sizes[members[name]] > room or _has_too_many_cells(archive.open(members[name])))

    return Outline(stream, is_too_large)


def _xlsx_members(archive: ZipFile) -> dict[str, str]:
    """The member of the archive that holds each sheet."""
    links, book = (ElementTree.XML(archive.read(f"xl/{name}")) for name in ("_rels/workbook.xml.rels", "workbook.xml"))
    members = {link.get("Id"): "xl/" + link.get("Target", "").lstrip("/").removeprefix("xl/") for link in links}
    return {
        sheet.attrib["name"]: members[value]
        for sheet in book.iterfind("{*}sheets/{*}sheet")
        for key, value in sheet.items()
        if key.endswith("}id") and members.get(value) in archive.namelist()
    }


def _has_too_many_cells(stream: IO[bytes]) -> bool:
    """Judged by the cells themselves, since the size that a sheet states may be absent or wrong either way."""
    height, width, chunk = 0, 0, b""
    while (more := stream.read(1 << 20)) and height * width <= MOST_CELLS:
        chunk = chunk[-200:] + more  # A tag may straddle two chunks.
        if cells := _XLSX_CELL.findall(chunk):
            height = max(height, *map(int, {row for _, row in cells}))
            width = max(width, *map(_column_number, {letters for letters, _ in cells}))
        elif b"<c>" in chunk or b"<c t=" in chunk:  # Cells that do not say where they are stand side by side.
            height = max([height, *map(int, re.findall(rb'<row r="([0-9]+)"', chunk))])
            width = max(width, *(row.count(b"</c>") for row in chunk.split(b"</row>")))
    return height * width > MOST_CELLS


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _outline_of_ods(archive: ZipFile, stream: IO[bytes]) -> Outline:
    """The library loads every sheet as it opens this format, so it gets a copy in which those too large are empty."""
    content, merges = archive.read("content.xml"), {}
    large, kept, start = set(), [], 0
    for opening in _ODS_SHEET.finditer(content):
        name, end = unescape(opening[2].decode()), content.index(b"</table:table>", opening.end())
        if (found := _ods_merges(content, opening.end(), end)) is None:
            large.add(name)
            kept.append(content[start : opening.end()])
            start = end
        merges[name] = found or []
    if large:
        stream = io.BytesIO()
        with ZipFile(stream, "w") as copy:
            copy.writestr("content.xml", b"".join([*kept, content[start:]]))
            for member in ("mimetype", "META-INF/manifest.xml"):
                copy.writestr(member, archive.read(member))
    return Outline(stream, large.__contains__, merges)


def _ods_merges(content: bytes, start: int, end: int) -> list[MergedRange] | None:
    """None for a sheet that is too large."""
    merges: list[MergedRange] = []
    row = next_row = column = width = 0
    for tag in _ODS_ROW_OR_CELL.finditer(content, start, end):
        is_row, attributes = tag.groups()
        counts = dict(_ODS_COUNT.findall(attributes)) if b"number-" in attributes else {}
        if is_row:
            row, next_row, column = next_row, next_row + int(counts.get(b"rows-repeated", 1)), 0
            continue
        down, across = int(counts.get(b"rows-spanned", 1)), int(counts.get(b"columns-spanned", 1))
        if down * across > 1:
            merges.append(((row, column), (row + down - 1, column + across - 1)))
        column += int(counts.get(b"columns-repeated", 1))
        if b"value" in attributes or b"formula" in attributes:
            width = max(width, column)
            if next_row * width > MOST_CELLS:
                return None
    return merges
