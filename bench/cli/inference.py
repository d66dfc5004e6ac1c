"""The commands that use a finished run."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bench.cli.options import PATH, add_json_option, add_options
from bench.config.settings import DEFAULT_INTERVAL_LEVEL
from bench.config.source import FileFormat
from bench.errors import format_option, make_validation_error
from bench.workflows.options import InferenceOptions, PredictOptions

if TYPE_CHECKING:
    from bench.analysis.run import Analysis

_REGRESSION_EXIT_STATUS = 3


@click.command()
@click.argument("directory", type=PATH)
@click.argument("file", type=PATH)
@add_options(PredictOptions)
@click.option(
    "--out",
    type=PATH,
    help="A .csv, .tsv, .parquet or .xlsx file.  [default: FILE's stem with -predictions.csv]",
)
@click.option("--force", is_flag=True, help="Overwrite --out even if it is not a prediction file.")
@add_options(FileFormat)
def predict(directory: Path, file: Path, out: Path | None, force: bool, **arguments: Any) -> None:
    """Predict the rows of FILE with a method of the run in DIRECTORY."""
    from bench.inference.destination import Destination
    from bench.inference.predict import RunPredictor

    options = PredictOptions.from_arguments(arguments)
    out = out or Path(f"{file.stem}-predictions.csv")
    destination = Destination(out, source=file)
    analysis = _load_analysis(directory)
    if not force:
        destination.check_overwrite_is_safe(analysis.results.table.info.checksum)
    result = RunPredictor(analysis, options.models or ()).predict_table(
        file,
        options.method,
        FileFormat.from_arguments(arguments),
        level=options.level,
        keep=options.keep,
        explain=options.explain,
    )
    destination.write(result.frame)
    for note in result.notes:
        click.echo(note, err=True)
    click.echo(
        f"Wrote {len(result.frame):,} predictions by {result.method} to {out}",
        err=destination.is_standard_output,
    )


@click.command()
@click.argument("directory", type=PATH)
@click.argument("file", type=PATH)
@add_options(InferenceOptions)
@add_json_option
@add_options(FileFormat)
def evaluate(directory: Path, file: Path, as_json: bool, **arguments: Any) -> None:
    """Score the run in DIRECTORY on the labelled rows of FILE, next to its estimated scores."""
    from bench.inference import evaluation
    from bench.inference.predict import RunPredictor
    from bench.report.evaluation import print_evaluation
    from bench.utils.files import format_json

    options = InferenceOptions.from_arguments(arguments)
    predictor = RunPredictor(_load_analysis(directory), options.models or ())
    file_format = FileFormat.from_arguments(arguments)
    scores = evaluation.evaluate_run(predictor, file, options.method, file_format, options.level)
    if as_json:
        click.echo(format_json(scores), nl=False)
    else:
        print_evaluation(scores)


@click.command()
@click.argument("directory", type=PATH)
@click.option("--out", type=PATH, default="model.onnx", help="The .onnx file to write or replace.")
@click.option(
    "--method", help="The name of a method of the run.  [default: the recommended method]"
)
@click.option(
    "--level",
    default=DEFAULT_INTERVAL_LEVEL,
    help="The fraction of rows that the prediction intervals should cover.",
)
def export(directory: Path, out: Path, method: str | None, level: float) -> None:
    """Write a method of the run in DIRECTORY as an ONNX model, and list its inputs."""
    from bench.export.model_inputs import list_inputs
    from bench.workflows.results import Run

    run = Run(directory, _load_analysis(directory))
    run.export(out, method, level=level)
    results = run.analysis.results
    click.echo(f"Wrote {method or run.recommended} to {out}. Its inputs are vectors:")
    for spec in list_inputs(results.schema, results.table.info.columns):
        click.echo(
            f"  {spec.name}: {'string' if spec.is_string else 'float64'}, {spec.description}"
        )


@click.command()
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@click.option(
    "--fail-if-worse",
    metavar="PERCENT",
    help=f"Exit with status {_REGRESSION_EXIT_STATUS} if the error rose significantly and by more "
    "than this percentage, such as 2%.",
)
@add_json_option
def compare(old: Path, new: Path, fail_if_worse: str | None, as_json: bool) -> int:
    """Compare the recommended models of the runs in OLD and NEW."""
    from bench.analysis.change import compare_runs
    from bench.report.evaluation import print_change
    from bench.utils.files import format_json

    max_increase = float("inf") if fail_if_worse is None else _parse_max_increase(fail_if_worse)
    change = compare_runs(_load_analysis(old), _load_analysis(new))
    if as_json:
        click.echo(format_json(change), nl=False)
    else:
        print_change(change)
    if not change.is_regression(max_increase):
        return 0
    click.echo(f"The new model is worse by more than {fail_if_worse}.", err=True)
    return _REGRESSION_EXIT_STATUS


def _load_analysis(directory: Path) -> "Analysis":
    from bench.analysis.run import Analysis
    from bench.storage.directory import load_results

    return Analysis(load_results(directory))


def _parse_max_increase(text: str) -> float:
    """Return a percentage as a fraction. The `%` is required, since 0.5 could be 50% or 0.5%."""
    if not re.fullmatch(r"\s*(?:\d*[.,]?\d+\s*%|0)\s*", text):
        reason = "it should be a percentage such as 2%"
        raise make_validation_error(format_option("fail_if_worse"), text, reason, "fail_if_worse")
    return float(text.replace("%", "").replace(",", ".")) / 100
