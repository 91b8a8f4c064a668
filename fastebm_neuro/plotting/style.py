"""The style that all figures share. Lengths are in inches, and font sizes in points."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

import matplotlib

from fastebm_neuro.config.scope import find_changed_options
from fastebm_neuro.config.settings import Settings
from fastebm_neuro.config.style import STYLE_OPTIONS, Style
from fastebm_neuro.exceptions import UsageError, format_truncated_list

log = logging.getLogger(__name__)

# The style options that each kind of figure reads
CHART_OPTIONS = ("width",)
FIXED_COLOR_MAP_OPTIONS = ("views", "flat", "width")
MAP_OPTIONS = ("views", "colormap", "flat", "width")
ANIMATION_OPTIONS = ("views", "colormap", "flat")

FIGURE_WIDTHS = {"single": 89 / 25.4, "double": 180 / 25.4}
MAX_FIGURE_HEIGHT = 9.0
FONT_SIZE = 7
SMALL_FONT_SIZE = 6
AXIS_LABELS = {"suvr": "SUVR", "thickness": "Thickness, mm"}  # of measures comparable by region
LINE_COLOR = "#303030"
BACKGROUND_LINE_COLOR = "#b0b0b0"
INTERVAL_COLOR = "#cfe3f1"
# Okabe and Ito's colour-blind-safe palette
PALETTE = ("#0072b2", "#e69f00", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#f0e442", "#000000")
RC_PARAMS: Any = {
    "font.size": FONT_SIZE,
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.5,
    "ytick.major.width": 0.5,
    "hatch.linewidth": 0.25,
    "legend.frameon": False,
    "image.composite_image": False,
    "text.hinting": "none",  # text then has the same width in every format
    "pdf.fonttype": 42,  # text stays editable
    # matplotlib 3.11 reads this for PDF too. With 3, a minus sign embeds the font a second time.
    "ps.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "fastebm-neuro",
    "text.parse_math": False,  # a $ in a feature name starts no formula
}
# A decorator that sets RC_PARAMS during a call and restores the caller's afterwards
use_rc_params = matplotlib.rc_context(RC_PARAMS)


def resolve_style(
    keywords: Mapping[str, Any], used_names: Collection[str], ax: object = None
) -> Style:
    """Validate a figure's style `keywords`, and warn about non-default ones that have no effect.

    Those are the ones outside `used_names`, and `width` if `ax` is given.
    """
    if "shared_style" in keywords:
        return keywords["shared_style"]
    if unknown := keywords.keys() - set(STYLE_OPTIONS):
        raise UsageError(
            f"Figures take {format_truncated_list(STYLE_OPTIONS)}, not "
            f"{format_truncated_list(sorted(unknown))}."
        )
    settings = Settings(**keywords)
    for name in find_changed_options(settings):
        if name not in used_names:
            accepted = format_truncated_list(used_names)
            log.warning("%s has no effect on this figure, which reads %s.", name, accepted)
        elif name == "width" and ax is not None:
            log.warning("width has no effect with ax, whose own size is used.")
    return Style.from_settings(settings)
