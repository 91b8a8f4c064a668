import numpy as np
import pandas as pd

from fastebm_neuro.reporting.tables import format_table
from fastebm_neuro.reporting.trials import format_entry_criterion


def test_limits_become_one_column_with_the_decimals_of_the_estimate():
    table = pd.DataFrame({"lag": [2, np.nan], "lag_low": [-1.5, np.nan], "lag_high": [12, np.nan]})
    headings, rows = format_table(table, str)
    assert headings == ["", "Lag, years", "95% CI"]
    assert rows == [("0", "2.0", "\N{MINUS SIGN}1.5 to 12.0"), ("1", "\N{EN DASH}", "\N{EN DASH}")]


def test_groups_named_low_and_high_stay_separate():
    table = pd.DataFrame({"low": [1], "high": [2]})
    assert format_table(table, str, has_group_columns=True)[0] == ["", "low", "high"]


def test_entry_criteria_are_written_in_words():
    assert format_entry_criterion("mmse", "20:30") == "MMSE 20 to 30"
    assert format_entry_criterion("age", ":60,80:") == "age at most 60 or at least 80"
