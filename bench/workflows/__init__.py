"""The workflows behind the commands: nested cross-validation, and the arena."""
