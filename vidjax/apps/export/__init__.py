"""A run as an ONNX file, for use without JAX."""
