"""The int8 engine, which runs small grey networks on planes."""
