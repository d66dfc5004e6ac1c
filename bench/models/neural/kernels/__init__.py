"""The compiled training loop. It follows Keras's arithmetic in float32, and allocates nothing."""
