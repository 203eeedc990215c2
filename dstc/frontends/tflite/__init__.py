"""TFLite models, translated to the ONNX graph that the other front end reads."""
