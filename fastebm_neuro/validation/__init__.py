"""Validation analyses for a model of any method. Each function returns an `Answer`."""

from fastebm_neuro.validation.answer import Answer, AnswerKind
from fastebm_neuro.validation.braak_agreement import braak
from fastebm_neuro.validation.clinical import stage_meaning
from fastebm_neuro.validation.comparison import compare
from fastebm_neuro.validation.controls import reference_group
from fastebm_neuro.validation.forecasts import held_out_forecasts
from fastebm_neuro.validation.hemispheres import laterality
from fastebm_neuro.validation.longitudinal import follow_up
from fastebm_neuro.validation.order_differences import group_order, sources_agree
from fastebm_neuro.validation.pace_differences import group_pace
from fastebm_neuro.validation.prognosis import Prognosis, assess_prognosis
from fastebm_neuro.validation.score_slopes import assess_score_slopes
from fastebm_neuro.validation.sensitivity_analysis import against_published, sensitivity
from fastebm_neuro.validation.stability import bootstrap, held_out, leave_site_out

__all__ = [
    "Answer",
    "AnswerKind",
    "Prognosis",
    "against_published",
    "assess_prognosis",
    "assess_score_slopes",
    "bootstrap",
    "braak",
    "compare",
    "follow_up",
    "group_order",
    "group_pace",
    "held_out",
    "held_out_forecasts",
    "laterality",
    "leave_site_out",
    "reference_group",
    "sensitivity",
    "sources_agree",
    "stage_meaning",
]
