"""Fonts for the letters that DejaVu Sans lacks: the CJK font that comes with e2cfl, or the system's."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, files
from typing import Any

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font

_USUAL = "DejaVu Sans"
_FONT_PACKAGE = "noto-cjk-sans-jp-regular"


def families_for(text: str) -> list[str]:
    return list(dict.fromkeys([_USUAL, *filter(None, map(_family_with, text))]))


def undrawable(text: str) -> list[str]:
    return sorted({letter for letter in text if letter.isprintable() and not _family_with(letter)})


@cache
def _family_with(letter: str) -> str | None:
    if letter.isascii():
        return _USUAL
    for file in _font_files():
        with suppress(OSError, RuntimeError):
            font = _font(file)
            # The last of these has a box for every letter.
            if font.get_char_index(ord(letter)) and font.scalable and "Last Resort" not in font.family_name:
                font_manager.fontManager.addfont(file)
                return str(font.family_name)
    return None


def _font_files() -> Iterator[str]:
    yield font_manager.findfont(_USUAL)
    # A loop that was sent to a cluster does without it.
    with suppress(PackageNotFoundError):
        yield from (str(each.locate()) for each in files(_FONT_PACKAGE) or () if each.suffix == ".otf")
    yield from _system_fonts()


@cache
def _system_fonts() -> list[str]:
    return sorted(
        font_manager.findSystemFonts(), key=lambda file: ("Sans" not in file, "Regular" not in file, file)
    )


@cache
def _font(file: str) -> Any:
    return FT2Font(file)
