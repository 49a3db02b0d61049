"""Reads and writes files and arrays, on a disk or in a bucket, without importing JAX or Orbax."""

from lljax.store.buckets import is_local
from lljax.store.files import read_json, reading, remove, replacing, resolve, write_json, write_text

__all__ = [
    "is_local",
    "read_json",
    "reading",
    "remove",
    "replacing",
    "resolve",
    "write_json",
    "write_text",
]
