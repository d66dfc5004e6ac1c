"""Dense networks, which Keras defines and the `numba` or the `keras` engine trains."""
