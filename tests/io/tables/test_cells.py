import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import fastebm_neuro as fe
from fastebm_neuro.io.tables.assembled import AssembledTable
from fastebm_neuro.io.tables.cells import read_numbers
from fastebm_neuro.io.tables.dates import read_dates


def create_column_table(cells):
    return AssembledTable.from_records(
        "t", [{"x": cell} for cell in cells], ["here"] * len(cells), []
    )


@given(st.lists(st.floats(0.001, 999), min_size=1), st.sampled_from(".,"))
def test_numbers_round_trip_with_either_decimal_mark(values, mark):
    cells = [f"{value:.3f}" for value in values]
    actual = read_numbers(
        create_column_table([cell.replace(".", mark) for cell in cells]),
        ["x"],
        allow_thousands=False,
    )
    assert actual[:, 0].tolist() == list(map(float, cells))


@given(
    st.lists(st.dates(pd.Timestamp("1990").date(), pd.Timestamp("2025").date()), min_size=1),
    st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %B %Y", "%Y%m%d"]),
)
def test_dates_round_trip_or_require_date_order(dates, date_format):
    table = create_column_table([date.strftime(date_format) for date in dates])
    try:
        actual = read_dates(table, "x", None)
    except fe.InputError as error:
        assert "date_order" in str(error) and max(date.day for date in dates) <= 12
    else:
        assert [day.date() for day in pd.to_datetime(actual, unit="D")] == dates
