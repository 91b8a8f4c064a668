"""Prevalence of disease in the control group."""

from typing import Any

import numpy as np
import pandas as pd

from fastebm_neuro.data.disclosure import DisclosureGuard
from fastebm_neuro.estimators.fitted_model import FittedModel
from fastebm_neuro.validation.answer import Answer, AnswerKind
from fastebm_neuro.validation.inputs import align_to_scans, get_fitted_control_mask

MAX_AFFECTED_FRACTION = 0.25


def reference_group(model: FittedModel, amyloid: Any = None) -> Answer:
    """Count the controls whose `affected_probability` exceeds 0.5.

    Parameters
    ----------
    model
        A fitted model, with its scans.
    amyloid
        Amyloid status of each of the model's scans: 1, 0 or NaN.

    Returns
    -------
    Answer
        Yes if at most a quarter are affected. Its table has the counts, by amyloid status if given.
    """
    is_control = get_fitted_control_mask(model).to_numpy()
    is_affected = model.scans["affected_probability"][is_control] > 0.5
    subsets = {"all controls": np.ones(len(is_affected), bool)}
    if amyloid is not None:
        status = align_to_scans(model, amyloid, "amyloid").to_numpy(float)[is_control]
        subsets |= {"amyloid-negative": status == 0, "amyloid-positive": status == 1}
    guard = DisclosureGuard(len(is_affected))
    rows = {
        name: (in_subset.sum(), is_affected[in_subset].sum(), is_affected[in_subset].mean())
        for name, in_subset in subsets.items()
        if guard.try_publish(in_subset)
    }
    table = pd.DataFrame.from_dict(rows, "index", columns=["people", "affected", "share"])

    fraction = is_affected.mean()
    yes = bool(fraction <= MAX_AFFECTED_FRACTION)
    text = (
        f"Of the {len(is_affected):,} controls, {is_affected.sum():,} ({fraction:.0%}) were "
        "classified as affected (posterior probability above 0.5)."
    )
    if not yes:
        text += " This limits the distinction of early events and stages from normal variation."
    question = "Are the controls unaffected?"
    return Answer(AnswerKind.REFERENCE, question, yes, text, table.rename_axis("controls"))
