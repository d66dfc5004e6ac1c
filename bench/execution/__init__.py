"""Executors that run calls on threads, processes or Dask, and a scheduler for generator tasks."""
