from unittest.mock import Mock

import pandas as pd

from fastebm_neuro.io.writers.clock_tables import build_lag_tables


def test_each_suvr_is_paired_with_its_thickness_or_else_its_volume():
    rows = {
        "a": ("suvr", "a"),
        "b": ("suvr", "b"),
        "c": ("suvr", "c"),
        "a_thickness": ("thickness", "a"),
        "a_volume": ("volume", "a"),
        "b_volume": ("volume", "b"),
        "score": (None, None),
    }
    features = pd.DataFrame(rows.values(), list(rows), ["measure", "region"])
    timeline = Mock(events=features)
    assert list(build_lag_tables(features, timeline)) == ["timeline/lags"]
    timeline.compute_lags.assert_called_once_with({"a": "a_thickness", "b": "b_volume"})
    assert build_lag_tables(features[:3], timeline) == {}
