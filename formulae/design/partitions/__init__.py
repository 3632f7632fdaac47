"""Dask frames. Each partition runs the in-memory code, and only small summaries travel."""
