"""Queries on tables of events that a user builds."""

import pandas as pd

from fastebm_neuro.estimators.event_table import get_last_rank, select_reached


def test_table_without_reached_column_is_taken_whole():
    events = pd.DataFrame({"rank": [2, 1, 3]}, ["a", "b", "c"])

    assert list(select_reached(events).index) == ["a", "b", "c"]
    assert get_last_rank(events) == 3
    assert get_last_rank(events.assign(reached=[1, 1, 0])) == 2
