"""Detect the time axis of a table, for feature selection and for the folds."""
