"""Networks that another runtime runs: torch, ONNX Runtime or ncnn."""
