"""A model as a zipped bundle or as an ONNX graph."""
