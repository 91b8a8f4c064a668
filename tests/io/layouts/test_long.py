import pandas as pd
import pytest

import fastebm_neuro as fe
from tests.support.reading import ROW, assert_fitted


@pytest.mark.parametrize("has_hemisphere_column", [False, True])
def test_long_table_equals_wide_table_and_conflicts_raise(
    read_study, small_cohort, wide_table, has_hemisphere_column
):
    visits = pd.concat(
        [wide_table.assign(visit="bl"), wide_table.assign(visit="m24", diagnosis="MCI")]
    )
    rows = visits.melt([*wide_table.columns[:4], "visit"], var_name="ROI", value_name="SUVR")
    if has_hemisphere_column:
        rows = rows.assign(hemi=rows["ROI"].str[4:6], ROI=rows["ROI"].str[7:])
    rows.loc[300, "sex"] = f" {rows['sex'][300].lower()}"
    assert_fitted(read_study({"long": rows}), small_cohort, ROW >= 0, 0.06)
    with pytest.raises(fe.InputError, match="line 302, column diagnosis.*differs"):
        read_study({"long": rows.assign(diagnosis=rows["diagnosis"].mask(rows.index == 300, "AD"))})
    with pytest.raises(fe.InputError, match="lines 2 and .* different values for one region"):
        read_study({"long": pd.concat([rows, rows[:1].assign(SUVR=2)])})


def test_long_table_takes_named_columns(read_study, small_cohort, wide_table):
    rows = wide_table.melt(
        list(wide_table.columns[:4]), var_name="parcel", value_name="uptake_ratio"
    )
    columns = {"region": "parcel", "value": "uptake_ratio"}
    assert_fitted(read_study({"long": rows}, columns=columns), small_cohort, ROW >= 0, 0.06)
