import numpy as np
import pytest

import fastebm_neuro as fe


def test_normalized_values_raise_until_reference_is_none(wide_table, save_table):
    uptake = np.random.default_rng(0).lognormal(0.2, 0.1, 120)
    table = save_table(wide_table.assign(INFERIORCEREBELLUM=uptake))
    with pytest.raises(fe.InputError, match="divided by it already.*reference='none'"):
        fe.read_scans(table)
    actual = fe.read_scans(table, fe.Settings(reference="none")).values
    np.testing.assert_allclose(actual, wide_table[actual.columns].astype(float))


def test_reference_with_one_hemisphere_raises(read_study, wide_table):
    with pytest.raises(fe.InputError, match="Right-Cerebellum-Cortex.*reference='none'"):
        read_study({"tau": wide_table.assign(**{"Left-Cerebellum-Cortex": 1.1})})
