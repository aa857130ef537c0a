"""The architectures whose state dicts we know. Each module recognises one, and builds it."""
