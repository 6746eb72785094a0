"""Networks as ONNX files: the graphs, writing them, and running them on ONNX Runtime."""
