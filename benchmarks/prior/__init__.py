"""The data, the construction and the evaluation of the `portfolio` tuner's prior."""
