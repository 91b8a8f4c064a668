"""Write an invented ADNI-like export, run the command on it, and compare with the truth."""

from collections.abc import Sequence
from pathlib import Path

from fastebm_neuro import cli
from fastebm_neuro.config.command_line import Parser


def _run_demo(argv: Sequence[str] | None) -> None:
    parser = Parser(prog="fastebm-neuro-demo", description=__doc__)
    parser.add_argument("output", metavar="OUTPUT", type=Path, help="the output directory")
    parser.add_argument(
        "--seed", type=int, default=0, help="the random seed of the invented cohort (default: 0)"
    )
    arguments = parser.parse_args(argv)
    if arguments.seed < 0:
        parser.error(f"--seed takes 0 or more, not {arguments.seed}")
    from fastebm_neuro.io.writers.output_directory import replace_outputs_atomically
    from fastebm_neuro.simulate import draw_connectome, write_adni_export

    input_directory = arguments.output / "downloads"
    output_directory = arguments.output / "results"
    with replace_outputs_atomically(input_directory) as staging_directory:
        truth = write_adni_export(
            staging_directory, centiloids=True, clinical_follow_up=True, seed=arguments.seed
        )
    print(f"Wrote an invented ADNI-like export to {input_directory}. No real person is in it.")
    command = [str(input_directory), str(output_directory), "group", "--clock", "CENTILOIDS=25"]
    connectome_path = arguments.output / "connectome/invented.csv"
    with replace_outputs_atomically(connectome_path.parent) as staging_directory:
        connectome = draw_connectome(truth.onset, seed=arguments.seed)
        connectome.to_csv(staging_directory / connectome_path.name, float_format="%.4g")
    command += ["--connectome", str(connectome_path)]
    print(f"\n$ fastebm-neuro {' '.join(command)}")
    events = cli.run_command(command).model.events

    discordant_fraction = truth.misordered(events["rank"])
    print(
        f"\nAgainst the invented order: {1 - discordant_fraction:.1%} of pairs of regions are "
        f"concordant (Kendall's tau {1 - 2 * discordant_fraction:.2f}),\n"
        f"and {truth.compute_coverage(events):.0%} of the intervals cover the true rank."
    )


def main(argv: Sequence[str] | None = None) -> int:
    return cli.run_with_exit_code(lambda: _run_demo(argv))
