"""Load typed tables, encode their features, and split their rows for cross-validation."""
