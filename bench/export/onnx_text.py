"""Reproduce `tokenization.extract_terms` and a text encoder's sums with ONNX operators."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from bench.io.tokenization import DELIMITERS
from bench.models.encoders.text import TextEncoder

# This word starts each row in the flat list of words. Lowercase text cannot contain it.
_ROW_MARKER = "X"


def add_term_sums(
    add: Callable[..., Any], look_up: Callable[..., str], texts: str, encoder: TextEncoder
) -> str:
    """Return the (rows, k + 1) sums of `encoder.weights` over the terms of each of the `texts`.

    `add` and `look_up` are `add_node` and `look_up` of the interpreter.
    """
    words = _split_words(add, texts)
    is_marker = add("Cast", add("Equal", words, _to_string(_ROW_MARKER)), to=TensorProto.INT64)
    row_indices = add("Unsqueeze", add("Sub", add("CumSum", is_marker, 0), 1), [1])
    # A pair that spans two rows contains the marker, so it is no term.
    next_words = add("Concat", add("Slice", words, [1], [2**62]), _to_string(_ROW_MARKER), axis=0)
    pairs = add("StringConcat", add("StringConcat", words, _to_string(" ")), next_words)
    terms = add("Concat", words, pairs, axis=0)
    term_indices = look_up(terms, encoder.list_word_keys() | {"": -1}, -1)
    vectors = add("Gather", np.pad(encoder.weights, ((0, 1), (0, 0))), term_indices)
    shape = add("Concat", add("Shape", texts), [encoder.weights.shape[1]], axis=0)
    targets = add("Expand", add("Concat", row_indices, row_indices, axis=0), add("Shape", vectors))
    sums = add(
        "ScatterElements", add("Expand", np.zeros(1), shape), targets, vectors, reduction="add"
    )
    if substring_keys := encoder.list_substring_keys():  # Their characters need no escaping.
        column = add("Unsqueeze", texts, [1])
        matches = [
            add("RegexFullMatch", column, pattern=f"(?s).*{key}.*") for key in substring_keys
        ]
        is_present = add("Cast", add("Concat", *matches, axis=1), to=TensorProto.DOUBLE)
        weights = encoder.weights[[*substring_keys.values()]]
        sums = add("Add", sums, add("MatMul", is_present, weights))
    return str(sums)


def _split_words(add: Callable[..., Any], texts: str) -> str:
    """Return the words of all rows as one vector. `StringSplit` takes one delimiter at a time."""
    # The default locale is missing on many systems, and would convert non-ASCII letters too.
    lowercase = add("StringNormalizer", texts, case_change_action="LOWER", locale="C")
    words = add("StringConcat", _to_string(f"{_ROW_MARKER} "), lowercase)
    for delimiter in DELIMITERS:
        parts, _ = add("StringSplit", words, output_count=2, delimiter=delimiter)
        parts = add("Reshape", parts, [-1])
        words = add("Compress", parts, add("Not", add("Equal", parts, _to_string(""))))
    return str(words)


def _to_string(text: str) -> np.ndarray:
    return np.array([text], object)
