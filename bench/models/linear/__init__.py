"""Tuned linear models, including the reference baseline that networks are compared with."""
