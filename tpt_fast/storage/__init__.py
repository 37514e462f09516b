"""Atomic writes, the cache, and the file formats that users keep."""
