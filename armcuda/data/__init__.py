"""Pictures to learn from and to measure on: their folders, reductions, damage and targets."""
