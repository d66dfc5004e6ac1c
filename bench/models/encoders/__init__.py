"""Encoders, which derive numeric features from text and from coordinates."""
