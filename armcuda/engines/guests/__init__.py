"""The engine that hands tiles to torch, ONNX Runtime or ncnn."""
