"""Score a run's model on new labelled rows, for comparison with its cross-validated scores."""

from typing import Any

import numpy as np
import pandas as pd

from bench.analysis.calibration import check_confidence_level, is_covered
from bench.config.metrics import check_target, compute_error, compute_r2, is_computable
from bench.config.source import FileFormat
from bench.data.new_rows import read_new_rows
from bench.data.table import Table, hash_rows
from bench.inference.encoded_rows import EncodedRows
from bench.inference.predict import RunPredictor
from bench.inference.ranges import RangeChecker
from bench.inference.records import NewData
from bench.utils.formatting import format_count


def evaluate_run(
    predictor: RunPredictor,
    data: NewData,
    method: str | None,
    file_format: FileFormat,
    level: float,
) -> dict[str, Any]:
    """Return the scores of `method` on the labelled `data`, with the keys of `evaluate --json`.

    `coverage` is that of the intervals at the confidence `level`, and `promised` holds the run's
    own estimate of each score.
    """
    analysis, method = predictor.analysis, predictor.resolve_method(method)
    results, info = analysis.results, analysis.results.table.info
    check_confidence_level(level)
    table = predictor.convert_input(data)
    parsed = read_new_rows(table, info, results.schema, file_format, labelled=True)
    y_true = parsed.values[info.target].to_numpy()
    weights = parsed.values[info.weight].to_numpy() if info.weight else None
    check_target(analysis.metric, y_true, remedy="Correct or remove those rows.")
    rows = EncodedRows.from_parsed(parsed, table, results)
    outputs = predictor.get_model(method).predict_with_intervals(rows.arrays, level)
    y_pred = outputs["prediction"]
    bounds = np.c_[outputs["prediction_low"], outputs["prediction_high"]]
    flagged_columns = RangeChecker(results.table, predictor.training_data).format_flagged_columns(
        rows.arrays, rows.is_missing_category
    )
    scores = {
        str(metric): compute_error(metric, y_true, y_pred, weights)
        for metric in analysis.fold_errors
        if is_computable(metric)
    }
    scores["r2"] = compute_r2(y_true, y_pred, weights)
    expected_scores = {name: float(analysis.leaderboard.at[method, name]) for name in scores}
    return {
        "method": method,
        "rows": len(y_true),
        **scores,
        "coverage": float(is_covered(y_true, bounds).mean()),
        "promised": expected_scores | {"coverage": level},
        "notes": [*parsed.notes, *_list_warnings(parsed.values, results.table, flagged_columns)],
    }


def _list_warnings(frame: pd.DataFrame, table: Table, flagged_columns: Any) -> list[str]:
    """Return notes on the rows of `frame` that are training rows, or are out of range."""
    training_hashes = hash_rows(table.features, table.target)[: table.training_row_count]
    hashes = hash_rows(frame[list(table.features)], frame[table.info.target].to_numpy())
    warnings = []
    if overlap_count := pd.Series(hashes).isin(training_hashes).sum():
        warnings.append(
            f"{format_count(overlap_count, 'row')} also in the training data, so these scores are "
            "optimistic."
        )
    if out_of_range_count := (flagged_columns != "").sum():
        warnings.append(f"{format_count(out_of_range_count, 'row')} outside the training range.")
    return warnings
