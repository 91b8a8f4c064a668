"""APOE genotype formats."""

import numpy as np
import pytest

import fastebm_neuro as fe


@pytest.mark.parametrize(
    ("header", "noncarrier_value", "carrier_value"),
    [
        ("GENOTYPE", "2/3", "3/4"),
        ("GENOTYPE", "3-Mar", "4-Mar"),
        ("GENOTYPE", "2024-02-03 00:00:00", "04/04/2024"),
        ("apoe", "E3E3", "e2/e4"),
        ("APOE", "33", "44"),
        ("APOE4", "0", "2"),
    ],
)
def test_apoe_formats_give_carrier_status(
    wide_table, save_table, header, noncarrier_value, carrier_value
):
    is_carrier = wide_table.index % 3 == 0
    table = wide_table[["participant_id"]].copy()
    table[header] = np.where(is_carrier, carrier_value, noncarrier_value)
    settings = fe.Settings(groups="APOE", demographics=str(save_table(table, "genes.csv")))
    labels = fe.read_scans(save_table(wide_table), settings).reader_output.group_labels["APOE"]
    assert labels.tolist() == np.where(is_carrier, "e4 carrier", "non-carrier").tolist()
