"""Nested cross-validation of one table or a suite, from options to reports."""
