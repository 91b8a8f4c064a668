"""Selection of controls and patients by amyloid status."""

import pytest

import fastebm_neuro as fe


@pytest.mark.parametrize("rule", ["controls", "patients", "both"])
def test_amyloid_rule_defines_controls_and_patients(adni_export, rule):
    def select_cohort(settings):
        return fe.select_cohort(fe.read_scans(adni_export.directory, settings), settings)

    adni_export.edit_table("AMYLOID", lambda table: table[table["RID"] != "90003"])
    eligible = select_cohort(fe.Settings()).table.query("in_fit")
    status_by_rid = adni_export.read_table("AMYLOID").set_index("RID")["AMYLOID_STATUS"]
    status = eligible["participant_id"].str[-5:].map(status_by_rid)
    is_positive = status == "1"
    is_negative = status == "0"
    is_control = eligible["is_control"] & (~is_positive if rule == "patients" else is_negative)
    is_patient = ~eligible["is_control"] if rule == "controls" else is_positive

    cohort = select_cohort(fe.Settings(amyloid=rule))
    assert set(cohort.is_control.index) == set(eligible.index[is_control | is_patient])
    assert set(cohort.is_control.index[cohort.is_control]) == set(eligible.index[is_control])
    assert ("CN A+" in cohort.build_summary()) == (rule != "controls")
