"""ONNX models: read into one normal form, and shared between the core and the host."""
