"""Train chosen hyperparameter values around a base configuration, on the same folds."""
