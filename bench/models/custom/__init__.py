"""Custom models, and the boosting libraries, as learners."""
