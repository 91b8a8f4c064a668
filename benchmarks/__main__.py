"""Run benchmarks by name, and print their tables as Markdown."""

import argparse
from importlib import import_module

from benchmarks import peer

BENCHMARK_NAMES = (
    "paper",
    "staging",
    "missing",
    "methods",
    "subtypes",
    "questions",
    "speed",
    "features",
    "others",
    "landmarks",
    "timeline",
    "clocks",
    "spread",
    "patients",
    "pooling",
    "groups",
    "prognosis",
    "peers",
    "sustain",
)


def format_markdown(table):
    rows = [list(table), ["---"] * table.shape[1], *table.map(str).to_numpy()]
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)


parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("names", nargs="+", choices=BENCHMARK_NAMES)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--peer", metavar="PYTHON", help="an interpreter with the peer tool installed")
parser.add_argument(
    "--peer-results", metavar="FILE", help="for sustain: gzipped JSON of datasets and peer results"
)
arguments = parser.parse_args()
peer.PYTHON = arguments.peer
peer.RESULTS_PATH = arguments.peer_results
for name in arguments.names:
    for table in import_module(f"benchmarks.{name}").run_benchmark(arguments.seed):
        print(format_markdown(table), end="\n\n", flush=True)
