"""Runs code that was written for tf.data. Its modules import TensorFlow: import them on demand."""
