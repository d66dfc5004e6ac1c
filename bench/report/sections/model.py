"""The first half of the Model section: how to use the model, and its ensemble members."""

import shlex

import pandas as pd

from bench.analysis.run import Analysis
from bench.config.names import BLEND, ENSEMBLE, NETWORK
from bench.config.space import Space
from bench.config.space_files import format_toml, read_descriptions
from bench.errors import format_option
from bench.export.usage_code import generate_usage_code
from bench.models.neural.predictor import Network
from bench.models.neural.spec import NetworkSpec
from bench.report.blocks import (
    Block,
    CodeBlock,
    Collapsible,
    Paragraph,
    TableBlock,
    make_number_cell,
    make_percent_cell,
)
from bench.report.figures.model import plot_loss_curves
from bench.report.figures.panels import build_figure
from bench.report.sections.labels import format_params, get_method_color
from bench.storage.results import Results
from bench.utils.formatting import format_count, format_list, format_percent
from bench.utils.resources import MODEL_SPACES_DIRECTORY

_RESTART_NOTE = (
    " At a restart, the tuner promoted the trial: training continued from the same weights with "
    "a new optimizer and learning-rate schedule, so the loss can jump."
)


def build_blocks(analysis: Analysis) -> list[Block]:
    blocks: list[Block] = [
        Paragraph(
            f"To predict new rows with {analysis.recommended}, including prediction intervals, "
            "run this command in the run's directory:"
        ),
        CodeBlock("sh", _format_predict_command(analysis)),
    ]
    model = analysis.results.models.get(analysis.recommended)
    if model is None or model.can_predict:
        blocks += [
            Paragraph("To deploy it as one file that onnxruntime alone can run:"),
            CodeBlock("sh", "python -m bench export . --out model.onnx"),
        ]
    if analysis.recommended == BLEND and BLEND in analysis.results.models:
        blocks.append(Paragraph(_describe_blend_weights(analysis)))
    if exported := analysis.results.info.exported:
        blocks.append(Collapsible("Networks", _build_network_blocks(analysis, exported)))
    return blocks


def _format_predict_command(analysis: Analysis) -> str:
    model = analysis.results.models.get(analysis.recommended)
    members = model.members if model else ()
    # Custom models have no stored predictors, so the command must supply them again.
    custom_names = dict.fromkeys(member.name for member in members if not member.predictors)
    model_specs = (
        name if name in read_descriptions(MODEL_SPACES_DIRECTORY) else f"{name}=MODULE:NAME"
        for name in custom_names
    )
    model_flags = "".join(f" --model {shlex.quote(spec)}" for spec in model_specs)
    return f"python -m bench predict . new.csv{model_flags}"


def _build_network_blocks(analysis: Analysis, method: str) -> list[Block]:
    results, model = analysis.results, analysis.results.models[method]
    best_member = model.best_network
    searched_params = results.space.searched if method == ENSEMBLE else None
    spec = NetworkSpec.from_params(best_member.params)
    member_rows = [
        [
            make_percent_cell(member.weight),
            make_number_cell(member.inner_score, like=best_member.inner_score),
            format_params(member.params, searched_params or None)
            if member.name == NETWORK
            else f"{model.linear_description}, a linear model that stabilizes the ensemble",
        ]
        for member in sorted(model.members, key=lambda member: -member.weight)
    ]
    networks = [
        predictor
        for member in model.networks
        for predictor in member.predictors
        if isinstance(predictor, Network)
    ]
    opening = (
        "model.keras contains"
        if results.has_model_file
        else "model.keras was not written. It would contain"
    )
    configurations = format_count(len(model.networks), "configuration")
    linear_clause = ", and a linear model" if model.linear_weight else ""
    return [
        Paragraph(
            f"{opening} {method}: a weighted mean of {format_count(len(networks), 'network')} with "
            f"{sum(len(network.weights) for network in networks):,} parameters in total, from "
            f"{configurations}{linear_clause}. It was fitted on the full training set by the "
            "procedure evaluated above, and includes imputation, scaling and encoding."
        ),
        *(_build_usage_blocks(results) if results.has_model_file else ()),
        TableBlock(["Weight", f"Inner {analysis.metric.upper()}", "Configuration"], member_rows),
        Paragraph(
            f"best.toml contains the best configuration, for use with {format_option('recipes')} "
            f"or {format_option('space')}. train.py trains it with Keras alone."
        ),
        CodeBlock("toml", format_toml(Space(name="", fixed=best_member.params))),
        build_figure(
            "loss",
            "Training and validation loss of the best configuration, by epoch",
            "Lines are means over the inner folds, and bands are their range. A validation loss "
            "that rises while the training loss falls indicates overfitting."
            + (_RESTART_NOTE if spec.restarts else ""),
            plot_loss_curves,
            results.loss_curves,
            spec.loss,
            get_method_color(analysis, method),
            spec.restarts,
        ),
    ]


def _describe_blend_weights(analysis: Analysis) -> str:
    members = analysis.results.models[BLEND].members
    weights = pd.Series([member.weight for member in members], [member.name for member in members])
    weights = weights.groupby(level=0).sum().rename({NETWORK: "networks"})
    terms = [
        f"{format_percent(weight)} {name}"
        for name, weight in weights.sort_values(ascending=False, kind="stable").items()
    ]
    return f"The weights of blend are {format_list(terms)}."


def _build_usage_blocks(results: Results) -> list[Block]:
    return [
        Paragraph("In the run's directory, this code predicts a file like the training file:"),
        CodeBlock("python", generate_usage_code(results.schema, results.table.info)),
    ]
