"""`s4tc report`: tables, plots and one page from a folder of runs."""

import argparse
from pathlib import Path


def main(arguments: list[str]) -> None:
    """Runs the command with the words that follow its name."""
    parser = argparse.ArgumentParser("s4tc report", description="Make tables and plots from finished runs.")
    parser.add_argument("runs", metavar="RUNS", type=Path, help="a run's folder, or a folder of runs")
    parser.add_argument("--out", metavar="DIR", type=Path, help="where to write; by default RUNS/report")
    options = parser.parse_args(arguments)

    from s4tc_jax.experiments.report import PAGE, write_report  # so that --help need not wait for matplotlib

    out = options.out or options.runs / "report"
    print(write_report(options.runs, out))
    print(f"Open {out / PAGE}. Beside it are runs.csv, report.md and the plots.")
