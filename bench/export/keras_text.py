"""Reproduce `tokenization.extract_terms` and a text encoder's sums with built-in Keras layers.

`TextVectorization` cannot split at arbitrary delimiters. So it splits the text into characters, and
each word is identified by a polynomial hash of those, in int64 arithmetic that wraps around.
"""

from functools import reduce
from typing import Any

import numpy as np

from bench.io.tokenization import DELIMITERS, MAX_WORD_LENGTH
from bench.models.encoders.text import TextEncoder
from bench.utils.keras_import import import_keras

keras = import_keras()
layers, ops = keras.layers, keras.ops

KerasTensor = Any
# The bases are odd, so that multiplying by them loses no bit.
_WORD_BASE, _PAIR_BASE = 0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F
# `TextVectorization` reserves 0 for padding, and 1 for an unknown character.
_FIRST_CHARACTER_CODE = 2


def build_term_sums(texts: KerasTensor, encoder: TextEncoder) -> KerasTensor:
    """Return the (rows, k + 1) sums of `encoder.weights` over the terms of each of the `texts`."""
    word_keys = encoder.list_word_keys()
    weights = np.pad(encoder.weights, ((0, 1), (0, 0)))  # Unknown terms select the last row.
    alphabet = sorted(set("".join(word_keys)) - set(DELIMITERS))
    words = _hash_words(texts, alphabet)
    previous_words = _shift_columns(words, 1)
    is_pair = ops.abs(ops.sign(words) * ops.sign(previous_words))
    pairs = (ops.multiply(previous_words, _to_int64(_PAIR_BASE)) + words) * is_pair
    codes = {character: code for code, character in enumerate(alphabet, _FIRST_CHARACTER_CODE)}
    lookup = layers.IntegerLookup(vocabulary=[_hash_key(key, codes) for key in word_keys] or [1])
    table = weights[[-1, *(word_keys.values() or [-1])]]
    # An `Embedding` stores the table in the weights file, and a constant would be JSON.
    embedding = layers.Embedding(*table.shape, weights=[table], trainable=False, dtype="float64")
    sums = ops.sum(embedding(lookup(ops.concatenate([words, pairs], axis=1))), axis=1)
    if substring_keys := encoder.list_substring_keys():
        is_present = layers.TextVectorization(
            standardize=None,
            split="character",
            ngrams=(1, 2),
            output_mode="multi_hot",
            vocabulary=[" ".join(key) for key in substring_keys],
        )(texts)
        sums += ops.matmul(ops.cast(is_present, "float64"), weights[[-1, *substring_keys.values()]])
    return sums


def _hash_words(texts: KerasTensor, alphabet: list[str]) -> KerasTensor:
    """Return a matrix with the hashes of each row's words, followed by zeros."""
    vocabulary = [*alphabet, *DELIMITERS]
    codes = layers.TextVectorization(standardize="lower", split="character", vocabulary=vocabulary)(
        texts
    )
    is_in_word = ops.less(codes, _FIRST_CHARACTER_CODE + len(alphabet))
    hashes = ops.pad(codes * ops.cast(is_in_word, "int64"), ((0, 0), (0, 1)))
    # A segmented scan: each step doubles the number of a word's characters that a hash covers.
    is_word = is_unbroken = ops.sign(hashes)
    for distance in (2**step for step in range(MAX_WORD_LENGTH.bit_length())):
        earlier = ops.multiply(_shift_columns(hashes, distance), _to_int64(_WORD_BASE**distance))
        hashes = hashes + is_unbroken * earlier
        is_unbroken = is_unbroken * _shift_columns(is_unbroken, distance)
    ones = ops.ones_like(is_word)
    follows_word = _shift_columns(is_word, 1) * (ones - is_word)
    sort_keys = ops.cumsum(ones, axis=1) - ops.multiply(follows_word, np.array([2**30]))
    order = ops.argsort(sort_keys, axis=1)
    return ops.take_along_axis(_shift_columns(hashes, 1) * follows_word, order, axis=1)


def _shift_columns(x: KerasTensor, distance: int) -> KerasTensor:
    return ops.pad(x, ((0, 0), (distance, 0)))[:, :-distance]


def _hash_key(key: str, codes: dict[str, int]) -> int:
    """Return the hash that the layers compute for a word or a pair of words."""
    words = (reduce(lambda h, c: h * _WORD_BASE + codes[c], word, 0) for word in key.split(" "))
    return int(_to_int64(reduce(lambda h, word: h * _PAIR_BASE + word, words))[0])


def _to_int64(value: int) -> np.ndarray:
    return np.array([value % 2**64], np.uint64).view(np.int64)
