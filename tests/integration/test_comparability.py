"""The participant level stages scans only if they are comparable with the model's."""

import pytest


@pytest.mark.parametrize(
    ("fitted_columns", "staged_columns", "options", "attribute"),
    [
        ({}, {"tracer": "MK6240"}, [], "tracer"),
        ({"tracer": "FTP"}, {"tracer": "MK6240"}, [], "tracer"),
        ({}, {"pons": 1}, ["--reference", "pons"], "reference"),
        ({"INFERIORCEREBELLUM_SUVR": 1}, {"pons": 1}, ["--reference", "pons"], "reference"),
    ],
)
def test_mismatch_requires_assume_comparable(
    wide_table,
    save_table,
    run_command,
    tmp_path,
    fitted_columns,
    staged_columns,
    options,
    attribute,
):
    fit_result = run_command(
        save_table(wide_table.assign(**fitted_columns)), output=tmp_path / "fit"
    )
    table_path = save_table(wide_table.assign(**staged_columns))
    arguments = [table_path, "--model", tmp_path / "fit/model.json", "--no-scan-files", *options]
    run_command(*arguments, level="participant").assert_error(f"--assume-comparable {attribute}")

    result = run_command(*arguments, "--assume-comparable", attribute, level="participant")
    stages = result.read_table("participants/stages")["stage"]
    assert stages.equals(fit_result.read_table("scans")["stage"])
    saved_warnings = next(result.output_directory.rglob("warnings.txt")).read_text()
    assert f"The model's {attribute} is" in saved_warnings
