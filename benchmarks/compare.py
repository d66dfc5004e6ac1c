"""Time tests/performance on a git revision and on the working tree; fail on a real slowdown.

A benchmark's time is that of its fastest round. One that seems slower is timed again on both sides,
and must stay slower. One that fails on the revision, which may lack a feature, is not compared.
"""

import io
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import click

from benchmarks.output import format_number, print_table

ROOT = Path(__file__).parents[1]
_FILE_PATTERN = "tests/performance/test_*benchmarks.py"
_ATTEMPTS = 3


def run_benchmarks(tree: Path, selection: list[str]) -> dict[str, float]:
    """Return the seconds of the fastest round of each benchmark in `selection`, by test ID."""
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "timings.json")
        options = ["--benchmark-enable", f"--benchmark-json={output}", "-q", "-m", ""]
        command = [sys.executable, "-m", "pytest", *options, *selection]
        process = subprocess.run(command, cwd=tree, capture_output=True, text=True)
        has_timings = output.exists() and output.stat().st_size
        if not has_timings or (process.returncode and tree == ROOT):
            raise click.ClickException(f"The benchmarks failed in {tree}:\n{process.stdout}")
        timings = json.loads(output.read_text())["benchmarks"]
    return {timing["fullname"]: timing["stats"]["min"] for timing in timings}


@click.command(help=__doc__)
@click.argument("revision", default="HEAD")
@click.option("--tolerance", default=0.2, show_default=True, help="The slowdown that fails.")
@click.option("-k", "keyword", default="", help="Only the benchmarks that match, as in pytest.")
def main(revision: str, tolerance: float, keyword: str) -> None:
    archive = subprocess.run(["git", "archive", revision], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        raise click.BadParameter(f"git does not know {revision!r}.")
    old: dict[str, float] = {}
    new: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as old_tree:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(old_tree, filter="data")
        shutil.copytree(ROOT / "tests", Path(old_tree, "tests"), dirs_exist_ok=True)
        paths = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob(_FILE_PATTERN))
        selection = [*paths, "-k", keyword]
        for _ in range(_ATTEMPTS):
            for fastest, tree in ((old, Path(old_tree)), (new, ROOT)):
                for name, seconds in run_benchmarks(tree, selection).items():
                    fastest[name] = min(seconds, fastest.get(name, seconds))
            ratios = {name: new[name] / old[name] for name in new if name in old}
            selection = slower = [name for name, ratio in ratios.items() if ratio > 1 + tolerance]
            if not slower:
                break
    print_table(
        ["Benchmark", f"{revision} (ms)", "Working tree (ms)", "Ratio"],
        (
            [
                name.partition("::")[2],
                format_number(1e3 * old[name]) if name in old else "",
                format_number(1e3 * new[name]),
                f"{ratios[name]:.2f}" if name in old else "",
            ]
            for name in new
        ),
    )
    if slower:
        raise click.ClickException(f"Slower than {revision}: {', '.join(slower)}")


if __name__ == "__main__":
    main()
