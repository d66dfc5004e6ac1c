"""Manage companions: categorical features for a numeric column's affixes, sentinels and words."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from bench.data.feature_selection import FeatureSelection
from bench.io.columns.categories import parse_categories
from bench.io.columns.parsing import ParsedColumn
from bench.io.columns.spec import Column
from bench.utils.formatting import format_list


def insert_companions(
    parsed: Mapping[str, ParsedColumn], reserved_names: Collection[str]
) -> dict[str, ParsedColumn]:
    """Return `parsed` with a companion after each column that has labels."""
    extended = {}
    for source, source_parsed in parsed.items():
        extended[source] = source_parsed
        if source_parsed.labels is None:
            continue
        name = f"{source} (affix)"
        while name in reserved_names:
            name += "_"
        values = parse_categories(source_parsed.labels)[0].rename(name)
        examples = format_list([repr(label[:30]) for label in values.value_counts().index], 4)
        note = f"Categorical feature {name!r} holds the text around each number (#): {examples}."
        extended[name] = ParsedColumn(
            Column(name=name, role="categorical", source=source), values, [note]
        )
    return extended


def remove_unused_companions(
    selection: FeatureSelection, parsed: Mapping[str, ParsedColumn]
) -> FeatureSelection:
    """Return `selection` without the companions that were dropped, or whose source column was."""
    unused_names = [
        name
        for name, candidate in parsed.items()
        if (source := candidate.column.source)
        and "dropped" in (selection.columns[name].role, selection.columns[source].role)
    ]
    unused_notes = {note for name in unused_names for note in parsed[name].notes}
    return replace(
        selection,
        columns={
            name: column for name, column in selection.columns.items() if name not in unused_names
        },
        drop_reasons={
            name: reason
            for name, reason in selection.drop_reasons.items()
            if name not in unused_names
        },
        frame=selection.frame.drop(columns=unused_names, errors="ignore"),
        notes=[note for note in selection.notes if note not in unused_notes],
    )
