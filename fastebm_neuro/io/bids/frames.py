"""Select and weight the frames of a scan that are averaged."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastebm_neuro.exceptions import InputError, format_option

# Minutes after injection
DEFAULT_WINDOWS = {
    "FTP": (80, 100),
    "MK6240": (90, 110),
    "PI2620": (45, 75),
    "GTP1": (60, 90),
    "RO948": (70, 90),
}
MAX_STATIC_MINUTES = 45  # a longer scan is dynamic
MIN_POST_INJECTION_START_MINUTES = 20  # frame times that start this late count from the injection
MIN_WINDOW_COVERAGE = 0.9
# A scan's length or its delay after injection is implausible outside these limits.
MIN_SCAN_SECONDS = 180
MAX_SCAN_SECONDS = 12 * 3600
# Sidecars and model files store a window as its label. Only one after injection ends in this.
POST_INJECTION_SUFFIX = " min"


class UnusableScanError(Exception):
    """One scan gives no values. It is excluded with this reason, and the run continues."""


@dataclass(frozen=True)
class Window:
    """The interval over which a scan's frames were averaged."""

    label: str  # from `format_window`
    is_converted: bool  # from times in milliseconds


def format_window(start: float, end: float, is_post_injection: bool = True) -> str:
    """Return the label of a window in minutes, such as "80-100 min"."""
    if is_post_injection:
        return f"{start:.4g}-{end:.4g}{POST_INJECTION_SUFFIX}"
    return f"minutes {start:.4g} to {end:.4g} of the scan"


@dataclass(frozen=True)
class FrameSelector:
    """Weights the frames of one scan by their overlap with the window to average."""

    requested_window: tuple[float, ...]  # start and end in minutes; empty for the default
    tracer: str | None
    sidecar: dict[str, Any]
    sidecar_name: str

    def compute_sidecar_weights(
        self, frame_count: int, file_name: str
    ) -> tuple[np.ndarray, Window | None]:
        """As `compute_weights`, with the sidecar's frame times, which a single frame may lack."""
        try:
            times = [self.sidecar["FrameTimesStart"], self.sidecar["FrameDuration"]]
            start, duration = np.array(times, float).reshape(2, frame_count)
        except (KeyError, ValueError, TypeError):
            if frame_count == 1:
                return np.ones(1), None
            raise InputError(
                f"{file_name} has {frame_count} frames. Give each one's FrameTimesStart and "
                f"FrameDuration in {self.sidecar_name} beside it, in seconds."
            ) from None
        return self.compute_weights(start, start + duration, file_name)

    def compute_weights(
        self, start: np.ndarray, end: np.ndarray, file_name: str
    ) -> tuple[np.ndarray, Window]:
        """Return frame weights that sum to 1, and the window that they cover.

        `start` and `end` have shape (n_frames,). They are in seconds from BIDS's TimeZero, which
        may be the start of the scan and not the injection.
        """
        injection = self.sidecar.get("InjectionStart")
        if not isinstance(injection, int | float | None):
            raise InputError(
                f"The sidecar of {file_name}: InjectionStart must be a number of seconds."
            )
        if not (end > start).all():
            raise InputError(
                f"{file_name}: a frame has no duration. Correct its start and end times."
            )
        start = start - (injection or 0)
        end = end - (injection or 0)
        units_per_second = _infer_units_per_second(start, end, file_name)
        start_minutes = start / (60 * units_per_second)
        end_minutes = end / (60 * units_per_second)
        scan_start = start_minutes.min()
        scan_end = end_minutes.max()

        is_post_injection = injection is not None or scan_start >= MIN_POST_INJECTION_START_MINUTES
        window_start, window_end = self.requested_window or self._select_default_window(
            scan_start, scan_end, is_post_injection, file_name
        )
        label = format_window(window_start, window_end, is_post_injection)
        overlap = np.minimum(end_minutes, window_end) - np.maximum(start_minutes, window_start)
        overlap = overlap.clip(0)
        is_whole_scan = (window_start, window_end) == (scan_start, scan_end)
        if overlap.sum() < MIN_WINDOW_COVERAGE * (window_end - window_start) and not is_whole_scan:
            raise UnusableScanError(f"frames from {scan_start:g} to {scan_end:g} min miss {label}")
        return overlap / overlap.sum(), Window(label, is_converted=units_per_second != 1)

    def _select_default_window(
        self, scan_start: float, scan_end: float, is_post_injection: bool, file_name: str
    ) -> tuple[float, float]:
        """Return, in minutes, all of a static scan or the tracer's window of a dynamic one."""
        if scan_end - scan_start <= MAX_STATIC_MINUTES:
            return scan_start, scan_end
        if not is_post_injection:
            remedy = (
                "No sidecar gives its InjectionStart. Add that, or give "
                f"{format_option('frames', ['START', 'END'])} in minutes on the file's own clock."
            )
        elif self.tracer in DEFAULT_WINDOWS:
            return DEFAULT_WINDOWS[self.tracer]
        else:
            remedy = f"Give the window to average, as in {format_option('frames', [80, 100])}."
        raise InputError(
            f"{file_name} is a dynamic scan, from {scan_start:g} to {scan_end:g} minutes. {remedy}"
        )


def _infer_units_per_second(start: np.ndarray, end: np.ndarray, file_name: str) -> int:
    """Return 1 for times in seconds, or 1000 if they can only all be in milliseconds.

    `start` and `end` have shape (n_frames,), and count from the injection where that is known.
    """
    span = end.max() - start.min()
    delay = abs(start.min())
    is_too_short = len(start) > 1 and span <= MIN_SCAN_SECONDS
    if max(span, delay) <= MAX_SCAN_SECONDS and not is_too_short:
        return 1
    # Where only some of the fields are in milliseconds, the frames overlap or leave long gaps, or
    # the delay is also plausible in seconds.
    if (
        MIN_SCAN_SECONDS < span / 1000 <= MAX_SCAN_SECONDS
        and 0.2 < (end - start).sum() / span < 1.05
        and (delay < 60 or MAX_SCAN_SECONDS < delay <= 1000 * MAX_SCAN_SECONDS)
    ):
        return 1000
    raise InputError(
        f"{file_name}: its frames would run from {start.min():.10g} to {end.max():.10g} seconds "
        "after injection, so some times seem to be in milliseconds or minutes. Give the frame "
        "times, and InjectionStart in the sidecar, in seconds."
    )
