"""Names in plots: fonts that have their letters, and how much of each fits."""

from dataclasses import dataclass
from functools import lru_cache

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.textpath import text_to_path

from fitline.support.errors import printable

_BASE = "DejaVu Sans"  # comes with matplotlib
_PLAIN = ("Noto Sans", "Loma", "Garuda", "Thonburi", "Leelawadee", "Malgun", "Apple SD", "Arial", "Segoe")
_LONGEST = 160  # more letters than any label has room for


@dataclass(frozen=True)
class Lettering:
    families: tuple[str, ...] = (_BASE,)

    @staticmethod
    def covering(text: str) -> "Lettering":
        return Lettering(_families(frozenset(letter for letter in printable(text) if not letter.isascii())))

    def font(self, size: float) -> FontProperties:
        return FontProperties(family=list(self.families), size=size)

    def width(self, text: str, size: float) -> float:
        """In inches."""
        return float(text_to_path.get_text_width_height_descent(text, self.font(size), ismath=False)[0]) / 72

    def shortened(self, text: str, size: float, room: float) -> str:
        """A name that is too long loses its middle, since names often differ only at one end."""
        text = printable(text)
        keep = min(len(text), _LONGEST)
        while True:
            shown = text if keep == len(text) else f"{text[: keep - keep // 3]}…{text[len(text) - keep // 3 :]}"
            width = self.width(shown, size)
            if width <= room or keep <= 1:
                return shown
            keep = max(min(keep - 1, int(keep * room / width)), 1)

    def wrapped(self, text: str, size: float, room: float) -> list[str]:
        lines: list[str] = []
        for word in text.split():
            if lines and self.width(f"{lines[-1]} {word}", size) <= room:
                lines[-1] += f" {word}"
            else:
                lines.append(word)
        return lines


@lru_cache(maxsize=64)
def _families(letters: frozenset[str]) -> tuple[str, ...]:
    """The base font, then installed ones for the letters that it lacks, plain faces first."""
    families, missing = [_BASE], _lacking(_BASE, letters)
    regular = {font.name for font in fontManager.ttflist if font.style == "normal" and font.weight in (400, "normal")}
    for name in sorted(regular, key=lambda name: (not name.startswith(_PLAIN), "Sans" not in name, name)):
        if missing and not name.startswith("Last Resort") and (left := _lacking(name, missing)) != missing:
            families.append(name)
            missing = left
    return tuple(families)


def _lacking(family: str, letters: frozenset[str]) -> frozenset[str]:
    try:
        font = get_font(findfont(FontProperties(family=[family]), fallback_to_default=False))
        font.set_size(10, 72)  # fails for a font of bitmaps
    except (OSError, RuntimeError, ValueError):
        return letters
    return frozenset(letter for letter in letters if not font.get_char_index(ord(letter)))
