import pytest

import fastebm_neuro as fe
from tests.support.reading import ROW


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frames": (80, 100)}, "frames has no effect"),
        ({"segmentation": "gtm"}, "segmentation has no effect"),
        ({"source": "petprep"}, "source has no effect"),
        ({"qc_codes": {"1": "pass"}}, "qc_codes has no effect"),
        ({"qc": "pass"}, "qc='pass' has no effect"),
        ({"columns": {"value": "age"}}, "a row for each region"),
    ],
)
def test_reading_option_without_effect_raises(wide_table, get_fitted_mask, options, message):
    with pytest.raises(fe.InputError, match=message):
        get_fitted_mask(wide_table, **options)


def test_numbered_covariate_and_absent_ignored_column_warn(wide_table, get_fitted_mask, caplog):
    get_fitted_mask(
        wide_table.assign(magnet=ROW % 4 + 1), covariates="magnet", ignore_columns="absent"
    )
    assert "categorical='magnet'" in caplog.text
    assert "ignore_columns='absent': no such column" in caplog.text
