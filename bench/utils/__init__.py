"""Utilities that do not depend on tables, models or searches."""
