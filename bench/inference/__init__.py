"""Predict, explain and evaluate new rows with a stored run."""
