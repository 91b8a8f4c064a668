"""Measure and truncate labels without rendering them. Widths are in inches."""

from functools import cache

from matplotlib.font_manager import FontProperties, findfont, get_font

from fastebm_neuro.plotting.style import SMALL_FONT_SIZE

POINTS_PER_INCH = 72
MAX_LABEL_LENGTH = 200  # characters; bounds the search in `truncate_text`


def measure_text_width(text: str, font_size: float = SMALL_FONT_SIZE) -> float:
    """Return the width of `text` without kerning, which is slow and only narrows it."""
    return font_size / POINTS_PER_INCH * sum(map(_measure_advance, text))


@cache
def _measure_advance(character: str) -> float:
    """Return the horizontal advance of `character` in the default font, in em."""
    pixels_per_em = 100
    font = get_font(findfont(FontProperties()))
    font.set_size(1, pixels_per_em * POINTS_PER_INCH)
    glyph = font.load_glyph(font.get_char_index(ord(character)))
    return glyph.linearHoriAdvance / 2**16 / pixels_per_em  # FreeType's 16.16 fixed point


def truncate_text(text: str, max_width: float, font_size: float = SMALL_FONT_SIZE) -> str:
    """Fit `text` to `max_width` by eliding its middle, since names often differ at their ends."""
    truncated = text
    end_length = min(len(text), MAX_LABEL_LENGTH) // 2
    while measure_text_width(truncated, font_size) > max_width and end_length > 1:
        end_length -= 1
        truncated = f"{text[:end_length]}\N{HORIZONTAL ELLIPSIS}{text[-end_length:]}"
    return truncated
