"""Simulated cohorts of invented people, with a known event order.

The same seed gives the same cohort.
"""

from fastebm_neuro.simulate.adni import write_adni_export
from fastebm_neuro.simulate.cohort import Simulated
from fastebm_neuro.simulate.follow_up import follow_up_cohort
from fastebm_neuro.simulate.marker import marker_cohort
from fastebm_neuro.simulate.network import draw_connectome, network_cohort
from fastebm_neuro.simulate.sigmoid import sigmoid_cohort, with_correlated_copies
from fastebm_neuro.simulate.tau import tau_cohort
from fastebm_neuro.simulate.vertices import vertex_cohort, write_surface_files

__all__ = [
    "Simulated",
    "draw_connectome",
    "follow_up_cohort",
    "marker_cohort",
    "network_cohort",
    "sigmoid_cohort",
    "tau_cohort",
    "vertex_cohort",
    "with_correlated_copies",
    "write_adni_export",
    "write_surface_files",
]
