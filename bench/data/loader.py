"""Load a `Table` from a dataset config, a file or a DataFrame."""

import os
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.config.source import Source
from bench.data.column_parsing import (
    filter_rows,
    infer_columns,
    mark_nan_as_missing,
    parse_columns,
)
from bench.data.companions import insert_companions, remove_unused_companions
from bench.data.feature_selection import FeatureSelection, select_features
from bench.data.holdout import append_test_rows
from bench.data.splitting.detection import add_structure_advice, apply_detected_structure
from bench.data.splitting.explicit import check_test_rows, encode_ids, rank_lexicographically
from bench.data.table import Table
from bench.data.table_builder import LoadedTable, build_table
from bench.errors import InputError
from bench.io.column_names import resolve_names
from bench.io.columns.target import find_usable_rows
from bench.io.datasets import DatasetConfig, fetch_dataset_file, load_dataset_config
from bench.io.files.layout import LayoutHints
from bench.io.files.reading import (
    RawTable,
    TableInput,
    annotate_input_errors,
    read_raw_table,
    strip_archive_suffixes,
)
from bench.utils.formatting import format_count


def load_table(source: Source) -> Table:
    """Read and parse `source`, with its test file, and determine its groups and time order."""
    if source.dataset is None:
        if source.data is None:
            raise InputError("Name a dataset, or pass a table with its target.")
        is_path = isinstance(source.data, str | os.PathLike)
        table_name = strip_archive_suffixes(str(source.data)).stem if is_path else "table"
        return _load_data(source.data, source, table_name)
    config = load_dataset_config(source.dataset)
    configured_source = replace(
        source,
        target=source.target or config.target,
        categorical=(
            *(name for name in config.categorical if name not in source.text),
            *source.categorical,
        ),
    )
    table = _load_data(
        fetch_dataset_file(config, source.data_dir), configured_source, config.name, config
    )
    metadata = {"caveats": config.caveats, "credit": f"{config.credit} {config.source}".strip()}
    if table.info.target == config.target:
        metadata |= {"unit": config.unit, "recipes": config.recipes}
    return replace(table, info=table.info.model_copy(update=metadata))


def parse_features(
    frame: pd.DataFrame, target: np.ndarray, weights: np.ndarray, source: Source
) -> tuple[FeatureSelection, np.ndarray]:
    """Parse columns that the caller has chosen as features, so IDs and counters are kept.

    Return the features and the mask of their rows, which excludes the rows whose weight is 0 or
    whose target is a sentinel.
    """
    cells = read_raw_table(frame, source.file_format, LayoutHints()).frame
    names, target_name = list(cells), "y"
    while target_name in names:
        target_name += "_"
    cells = cells.assign(**{target_name: target})
    columns = infer_columns(cells, list(cells), source, numeric_names=[target_name])
    parsed, parsing_notes = parse_columns(cells, columns, source, "", target_name)
    sample_weight = pd.Series(weights, cells.index, name="sample_weight")
    is_kept, row_notes = find_usable_rows(parsed[target_name].values, sample_weight)
    candidates = {name: filter_rows(parsed[name], is_kept) for name in names}
    candidates = insert_companions(mark_nan_as_missing(candidates, frame, names), list(cells))
    selection = select_features(
        candidates, cells.index[is_kept], parsed[target_name].values[is_kept], keep_identifiers=True
    )
    selection = remove_unused_companions(selection, candidates)
    return replace(selection, notes=[*parsing_notes, *row_notes, *selection.notes]), is_kept


def _load_data(
    data: TableInput, source: Source, table_name: str, config: DatasetConfig | None = None
) -> Table:
    with annotate_input_errors(data):
        raw = read_raw_table(
            data, source.file_format, LayoutHints([source.target] if source.target else [])
        )
        if config:
            raw = _select_configured_rows(raw, config)
        loaded = build_table(raw, data, source, table_name, config.drop if config else ())
    if source.test is not None:
        loaded = append_test_rows(loaded, source.test, source.file_format)
    table = loaded.table
    id_codes = {name: encode_ids(labels) for name, labels in loaded.group_labels.items()}
    if source.group_by or source.order_by:
        table = add_structure_advice(_apply_explicit_structure(loaded, source.test), id_codes)
    elif not (source.shuffle or (config and config.plain_folds)):
        table = apply_detected_structure(table, id_codes)
    if table.holdout is not None and not table.info.detected:
        first_duplicates = table.find_first_duplicates()[table.holdout]
        if count := (first_duplicates < table.training_row_count).sum():
            table = table.with_notes(
                f"The test file has {format_count(count, 'duplicate')} of training rows, so "
                "every score is optimistic."
            )
    return table


def _select_configured_rows(raw: RawTable, config: DatasetConfig) -> RawTable:
    """Truncate, deduplicate and shuffle the rows as the dataset config specifies."""
    frame, notes = raw.frame, list(raw.notes)
    if config.rows and config.rows < len(frame):
        notes.append(f"Used the first {config.rows:,} of {len(frame):,} rows (dataset config).")
        frame = frame.iloc[: config.rows]
    if config.distinct:
        dropped_names = resolve_names(config.drop, list(frame), "column to drop")
        is_duplicate = frame.drop(columns=dropped_names).duplicated()
        if count := is_duplicate.sum():
            notes.append(f"Dropped {format_count(count, 'duplicate row')} (dataset config).")
        frame = frame[~is_duplicate]
    if config.shuffle_seed is not None:
        frame = frame.sample(frac=1, random_state=config.shuffle_seed)
    return replace(raw, frame=frame, notes=tuple(notes))


def _apply_explicit_structure(loaded: LoadedTable, test_data: TableInput | None) -> Table:
    """Set the groups and the time order from the `group_by` and `order_by` columns."""
    table, group_by = loaded.table, loaded.table.info.group_by
    if group_by:
        table = replace(table, groups=loaded.group_labels[group_by].factorize()[0])
    if loaded.order_values:
        table = replace(table, order=rank_lexicographically(list(loaded.order_values.values())))
    if test_data is not None:
        with annotate_input_errors(test_data):
            check_test_rows(table, loaded.group_labels)
    return table
