"""Measure how much the most important words of each text column change a model's predictions."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bench.data.encoding import FeatureArrays, to_arrays
from bench.io.limits import MIN_CATEGORY_COUNT
from bench.io.tokenization import SUBSTRING_MARKER, extract_terms
from bench.models.encoders.text import TextEncoder
from bench.models.model import Model
from bench.storage.results import Results

_MAX_SAMPLE_ROWS, _MAX_ROWS_PER_WORD = 5_000, 40
_MAX_WORD_COUNT = 15


class WordEffect(NamedTuple):
    word: str
    row_fraction: float
    effect: float
    """The mean prediction for rows with the word, minus that for the same rows without it."""


def compute_word_effects(results: Results, model: Model) -> dict[str, list[WordEffect]]:
    """Return the words that matter most, in that order, for each text column that `model` uses."""
    encoders = {
        encoder.column_index: encoder
        for _, component in model.list_components()
        for encoder in getattr(getattr(component, "features", None), "encoders", ())
        if isinstance(encoder, TextEncoder)
    }
    if not encoders:
        return {}
    table = results.table
    sample = np.random.default_rng(0).permutation(table.training_row_count)[:_MAX_SAMPLE_ROWS]
    data = to_arrays(table.features.iloc[sample], results.schema)
    return {
        data.schema.texts[index]: _measure_words(model, data, encoders[index])
        for index in sorted(encoders)
    }


def _measure_words(model: Model, data: FeatureArrays, encoder: TextEncoder) -> list[WordEffect]:
    rows_by_word = defaultdict(list)
    for row, text in enumerate(data.texts[:, encoder.column_index]):
        for term in set(extract_terms(text)):
            rows_by_word[term].append(row)
    importances = {
        term: weight**2 * len(rows) * (len(data.texts) - len(rows))
        for term, weight in zip(encoder.terms, encoder.weights[:, 0], strict=True)
        if " " not in term[1:] and len(rows := rows_by_word.get(term, [])) >= MIN_CATEGORY_COUNT
    }
    effects = []
    for term in sorted(importances, key=importances.__getitem__, reverse=True)[:_MAX_WORD_COUNT]:
        original = data.take(np.array(rows_by_word[term][:_MAX_ROWS_PER_WORD]))
        texts, indices = original.texts.copy(), np.arange(len(original.texts))
        column = texts[:, encoder.column_index]
        column[:] = [_remove_term(text, term) for text in column]
        modified = replace(original, texts=texts, encoded={})
        changes = model.predict(original, indices) - model.predict(modified, indices)
        row_fraction = len(rows_by_word[term]) / len(data.texts)
        effects.append(WordEffect(term.strip(), row_fraction, float(changes.mean())))
    return sorted(effects, key=lambda word: -(word.effect**2) * word.row_fraction)


def _remove_term(text: str, term: str) -> str:
    if term.startswith(SUBSTRING_MARKER):
        return text.replace(term.removeprefix(SUBSTRING_MARKER), " ")
    return " ".join(word for word in extract_terms(text) if " " not in word and word != term)
