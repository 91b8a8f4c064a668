import json

import numpy as np


def test_group_tables_are_consistent_and_described(wide_table, save_table, run_command):
    wide_table.loc[0, "participant_id"] = "=1+1"
    input_path = save_table(wide_table)
    input_bytes = input_path.read_bytes()
    result = run_command(input_path)

    regions = result.read_table("regions")
    assert regions["rank"].is_monotonic_increasing
    assert regions["id"].is_unique
    assert "'=1+1" in result.read_table("scans")["participant_id"].tolist()
    frequencies = result.read_table("positional_variance").set_index("name")
    np.testing.assert_allclose(frequencies @ np.arange(1, 65), regions["rank_mean"], rtol=1e-4)
    for path in result.output_directory.glob("tables/*.tsv"):
        sidecar = json.loads(path.with_suffix(".json").read_text())
        headers = path.read_text().splitlines()[0].split("\t")
        assert {header for header in headers if header.islower()} < set(sidecar)
    assert input_path.read_bytes() == input_bytes
