"""Opens the models of others: torch state dicts, ONNX graphs and ncnn networks."""
