"""Reproduce the five tutorials' experiments, and compare with least squares and a tuned model."""
