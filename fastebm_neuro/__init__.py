"""Event-based models of disease progression for regional tau-PET."""

import logging
from importlib import import_module
from typing import Any

# Each name is imported on first use, so that the command's --help returns at once.
_MODULE_BY_NAME = {
    "InputError": "exceptions",
    "Settings": "config.settings",
    "fit": "estimators.fit",
    "load": "estimators.model",
    "load_settings": "config.settings_file",
    "Model": "estimators.model",
    "FittedModel": "estimators.fitted_model",
    "fit_subtypes": "estimators.subtypes",
    "FittedSubtypes": "estimators.subtypes",
    "fit_timeline": "estimators.fit_timeline",
    "Timeline": "estimators.timeline",
    "FittedTimeline": "estimators.fit_timeline",
    "fit_marker_clock": "estimators.marker_clock",
    "Clock": "estimators.marker_clock",
    "MarkerClock": "estimators.marker_clock",
    "fit_spread": "estimators.spread",
    "Spread": "estimators.spread",
    "read_connectome": "io.connectomes",
    "average_hemispheres": "atlas.composites",
    "Scans": "data.scans",
    "read_scans": "io.reader",
    "read_atlas": "io.atlas_files",
    "EventBasedModel": "estimators.sklearn_estimator",
    "select_cohort": "preprocessing.selection",
    "run_group": "workflows.group",
    "run_participants": "workflows.participant",
    "run_calibration": "workflows.calibration",
    "redraw": "workflows.presentation",
    "plot_cumulative": "plotting.maps",
    "plot_rank_map": "plotting.maps",
    "plot_uncertainty_map": "plotting.maps",
    "plot_regions": "plotting.maps",
    "plot_ranks": "plotting.ranks",
    "plot_positional_variance": "plotting.ranks",
    "plot_spread": "plotting.mallows",
    "plot_trajectories": "plotting.trajectories",
    "plot_timeline": "plotting.timeline",
    "plot_years_map": "plotting.timeline",
    "plot_clock": "plotting.clock",
    "plot_kaplan_meier": "plotting.kaplan_meier",
    "plot_lag_map": "plotting.lags",
    "plot_epicentres": "plotting.spread",
    "plot_predicted_timing": "plotting.spread",
    "plot_timing_residuals": "plotting.spread",
    "plot_subtypes": "plotting.subtypes",
    "plot_leads": "plotting.leads",
    "plot_patterns": "plotting.patterns",
    "plot_positivity": "plotting.positivity",
    "plot_stages": "plotting.cohort",
    "plot_flow": "plotting.cohort",
    "animate_spread": "plotting.animation",
    "save_figure": "plotting.export",
    "count_stages": "estimators.summaries",
    "to_surface_image": "io.writers.export",
    "write_annot": "io.writers.export",
    "validation": "validation",
    "simulate": "simulate",
}
__all__ = list(_MODULE_BY_NAME)

logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(f"{__name__}.{_MODULE_BY_NAME[name]}")
    return module if name == _MODULE_BY_NAME[name] else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
