import csv
import io

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from fastebm_neuro.io.writers.files import format_tsv


@given(st.lists(st.text("a \t\r\n\"',é", min_size=1), min_size=1, max_size=4))
def test_any_text_round_trips_through_tsv(cells):
    text = format_tsv(pd.DataFrame({"name": cells, cells[0]: 1.5}))
    rows = list(csv.reader(io.StringIO(text, newline=""), delimiter="\t"))
    assert rows == [["name", cells[0]], *([cell, "1.5"] for cell in cells)]
