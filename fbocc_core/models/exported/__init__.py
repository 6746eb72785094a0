"""Networks as graphs of tensor operations alone, for ONNX files and CUDA graphs."""
