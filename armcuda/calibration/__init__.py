"""Measures each branch on each patch, and builds the tables that route from that."""
