"""Stable content hashes, for ids, cache keys and seeds."""

import hashlib

import orjson


def digest(*parts: object) -> str:
    """Hash JSON-shaped values to 20 hex digits."""
    encoded = orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(encoded).hexdigest()[:20]
