"""Readers and type inference, which convert a file or a DataFrame into typed columns."""
