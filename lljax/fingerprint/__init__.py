"""Descriptions of a phase's inputs: to recognise the same work, and to show what changed."""

from lljax.fingerprint.code import is_packaged
from lljax.fingerprint.descriptions import (
    GONE,
    describe,
    differences,
    sealed,
    stored_name,
    without_code,
    without_defaults,
)
from lljax.fingerprint.digests import checksums, digest, plain, seed_for

__all__ = [
    "GONE",
    "checksums",
    "describe",
    "differences",
    "digest",
    "is_packaged",
    "plain",
    "sealed",
    "seed_for",
    "stored_name",
    "without_code",
    "without_defaults",
]
