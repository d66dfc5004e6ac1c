"""Recognize a table by its content, whatever its names and the order of its rows and columns.

A sketch is a Bloom filter with one hash function. It holds the (target, feature value) pairs of
one column that have the lowest hashes, so that a sample of the rows still shares pairs with it.
"""

import zlib
from collections.abc import Mapping

import numpy as np
import pandas as pd

from bench.data.table import Table

_MAX_PAIRS = 4096
_BIT_COUNT = 8 * _MAX_PAIRS
_SKETCHED_COLUMN_COUNT = 3
_MAX_QUERY_ROWS = 1000
# A copy may have this fraction of edited values.
_MAX_ABSENT_FRACTION = 0.1
# The matches beyond chance, over all sketched columns, that identify a table.
_MIN_EVIDENCE = 15

SKETCH_DTYPE = np.dtype([("max_hash", np.uint64), ("bits", np.uint8, _BIT_COUNT // 8)])


def compute_fingerprint(table: Table) -> np.ndarray:
    """Return sketches of the target, and of the columns with the most distinct pairs."""
    target = _hash_numbers(table.target)
    pairs = [_hash_pairs(target, _hash_column(column)) for _, column in table.features.items()]
    pairs = [np.unique(target), *sorted(pairs, key=len)[-_SKETCHED_COLUMN_COUNT:]]
    sketches = np.zeros(len(pairs), SKETCH_DTYPE)
    for sketch, hashes in zip(sketches, pairs, strict=True):
        bits = np.zeros(_BIT_COUNT, bool)
        bits[hashes[:_MAX_PAIRS] % _BIT_COUNT] = True
        sketch["bits"] = np.packbits(bits, bitorder="little")
        sketch["max_hash"] = hashes[_MAX_PAIRS - 1] if len(hashes) > _MAX_PAIRS else 2**64 - 1
    return sketches


def find_matching_table(table: Table, fingerprints: Mapping[str, np.ndarray]) -> str:
    """Return the name of the table that `table` is a copy or a sample of, or an empty string."""
    rows = slice(None, None, -(-table.row_count // _MAX_QUERY_ROWS))
    target = _hash_numbers(table.target[rows])
    # Most tables are ruled out by their target alone.
    lookups = {name: _look_up(s[0], np.unique(target)) for name, s in fingerprints.items()}
    names = [
        n for n, found in lookups.items() if (~found).sum() <= _MAX_ABSENT_FRACTION * len(found)
    ]
    if not names:
        return ""
    shuffled_target = np.random.default_rng(0).permutation(target)
    columns = [_hash_column(column) for _, column in table.features.iloc[rows].items()]
    pairs = [(_hash_pairs(target, c), _hash_pairs(shuffled_target, c)) for c in columns]
    for name in names:
        evidence = [
            max((_count_evidence(sketch, *column_pairs) for column_pairs in pairs), default=0)
            for sketch in fingerprints[name][1:]
        ]
        if sum(evidence) >= _MIN_EVIDENCE:
            return name
    return ""


def _count_evidence(sketch: np.void, actual: np.ndarray, shuffled: np.ndarray) -> float:
    """Return how many of the `actual` pairs match beyond chance, or 0 unless nearly all do.

    The pairs of a shuffled target give the chance, which is high where values lie on a small grid.
    """
    is_found, is_found_by_chance = _look_up(sketch, actual), _look_up(sketch, shuffled)
    expected_absent_count = (
        len(is_found) * (~is_found_by_chance).sum() / max(len(is_found_by_chance), 1)
    )
    is_match = (~is_found).sum() <= _MAX_ABSENT_FRACTION * expected_absent_count
    return float(expected_absent_count) if is_match else 0.0


def _look_up(sketch: np.void, hashes: np.ndarray) -> np.ndarray:
    """Return, for each of the hashes in the sketch's range, whether the sketch holds it."""
    indices = hashes[hashes <= sketch["max_hash"]] % _BIT_COUNT
    return (sketch["bits"][indices // 8] >> indices % 8 & 1).astype(bool)


def _hash_numbers(values: np.ndarray) -> np.ndarray:
    """Round to float32 first, so that a copy with fewer digits or another parser hashes alike."""
    with np.errstate(over="ignore"):
        rounded = np.nan_to_num(values.astype(np.float32) + np.float32(0), nan=np.inf)
    return _mix_bits(rounded.view(np.uint32).astype(np.uint64))


def _hash_column(column: pd.Series) -> np.ndarray:
    if column.dtype == float:
        return _hash_numbers(column.to_numpy())
    codes, values = pd.factorize(column, use_na_sentinel=False)
    checksums = [zlib.crc32(str(value).encode(errors="replace")) for value in values]
    return _mix_bits(np.array(checksums, np.uint64))[codes]


def _hash_pairs(target_hashes: np.ndarray, column_hashes: np.ndarray) -> np.ndarray:
    """Return the distinct hashes in ascending order."""
    return np.unique(_mix_bits(target_hashes * np.uint64(3) + column_hashes))


def _mix_bits(values: np.ndarray) -> np.ndarray:
    """Apply SplitMix64. Stored sketches depend on it, and a library's hash may change."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)
