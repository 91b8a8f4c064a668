def test_implausible_cells_are_listed_and_not_fitted(wide_table, save_table, run_command, tmp_path):
    region = "ctx-lh-insula"
    rows = [3, 4, 5]
    wide_table.loc[rows, region] = ""
    expected = run_command(save_table(wide_table), output=tmp_path / "gaps")
    wide_table.loc[rows, region] = ["11.52", "0", "0.115"]
    run = run_command(save_table(wide_table))
    assert run.read_table("regions").equals(expected.read_table("regions"))
    assert run.read_table("ignored_cells")["value"].tolist() == [11.52, 0, 0.115]
    assert "Impossible values" in run.stdout
