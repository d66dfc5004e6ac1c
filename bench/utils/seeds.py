"""Derive independent seeds, so that no result depends on the order of the work."""

import hashlib
import json


def hash_json(*parts: object) -> str:
    """Return a hash of JSON values that is stable across processes."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def derive_seed(*parts: object) -> int:
    """Return a seed from 1 to 2**31 - 1. KerasTuner would treat 0 as unseeded."""
    return int(hash_json(*parts)[:16], 16) % (2**31 - 1) + 1
