"""Export a fitted model as an ONNX file, a Keras file or source code."""
