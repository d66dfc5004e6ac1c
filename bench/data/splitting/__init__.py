"""Split a table's rows for cross-validation, respecting its groups and its time order."""
