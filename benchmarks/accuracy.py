"""Compare the default run's ensemble with its best baseline, on the built-in datasets."""

import numpy as np
import pandas as pd

import bench
from benchmarks.output import format_number, print_table

SEEDS = (0, 1, 2)
_METHODS = ("best_linear", "extra_trees", "ensemble", "blend")


def format_row(name: str, leaderboards: list[pd.DataFrame]) -> list[str]:
    baselines = [
        leaderboard.loc[leaderboard["kind"] == "baseline", "rmse"] for leaderboard in leaderboards
    ]
    ratios = [
        leaderboard.at["ensemble", "rmse"] / errors.min()
        for leaderboard, errors in zip(leaderboards, baselines, strict=True)
    ]
    return [
        name,
        *(format_number(leaderboards[0].at[method, "rmse"], 4) for method in _METHODS),
        ", ".join(dict.fromkeys(errors.idxmin() for errors in baselines)),
        f"{np.mean(ratios):.3f} ({', '.join(f'{ratio:.3f}' for ratio in ratios)})",
    ]


def main() -> None:
    suites = [bench.run_suite("all", seed=seed, export=False) for seed in SEEDS]
    header = ["Dataset", *_METHODS, "Best baseline", "Ratio (seeds)"]
    print_table(
        header,
        (
            format_row(name, [suite.runs[name].leaderboard for suite in suites])
            for name in suites[0].runs
        ),
    )


if __name__ == "__main__":
    main()
