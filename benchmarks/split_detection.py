"""How often the loader chooses the correct split, on simulated families of tables."""

import numpy as np

from bench import Source
from bench.data.loader import load_table
from benchmarks.output import print_table
from benchmarks.split_families import DEVELOPMENT_FAMILIES, HELD_OUT_FAMILIES, Family

_TABLE_COUNT = 200


def measure_accuracy(family: Family, table_count: int) -> float:
    """Return the fraction of tables that get the expected structure and no other."""
    expected, make_table = family
    correct_count = 0
    for seed in range(table_count):
        table = load_table(Source(data=make_table(np.random.default_rng(seed)), target="y"))
        actual = (table.groups is not None, table.order is not None)
        correct_count += actual == (expected == "groups", expected == "order")
    return correct_count / table_count


def main() -> None:
    for title, families in (("Development", DEVELOPMENT_FAMILIES), ("Held-out", HELD_OUT_FAMILIES)):
        print_table(
            [f"{title} family", "Expected split", "Correct"],
            (
                [name, family[0], f"{measure_accuracy(family, _TABLE_COUNT):.1%}"]
                for name, family in families.items()
            ),
        )


if __name__ == "__main__":
    main()
