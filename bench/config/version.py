"""The package version, and the revision of the fitting code."""

VERSION = "0.3.0"
REVISION = 4
"""Increment this when the same method, rows and seed would give different predictions."""
