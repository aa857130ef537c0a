"""Video frames, enlarged in their own planes."""
