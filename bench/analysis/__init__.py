"""Scores, statistical tests and the recommendation, as pure functions of stored results."""
