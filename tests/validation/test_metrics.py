"""Agreement between two orders."""

import pandas as pd
import pytest

from fastebm_neuro.validation.metrics import compute_order_agreement


def test_agreement_uses_shared_features_only():
    first = pd.Series([1, 2, 3, 4, 5], [*"abcde"])
    second = pd.Series([9, 2, 5, 7], [*"dbac"])
    # Of the six pairs among a to d, only (a, b) is discordant.
    expected = {"tau": 4 / 6, "early_overlap": 0, "largest_shift": 1}
    assert compute_order_agreement(first, second) == pytest.approx(expected)
    assert compute_order_agreement(first, 0 * first)["tau"] == 0
