"""The CUDA engine's Python side."""
