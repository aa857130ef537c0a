"""From edge scores and a dial to a branch for each patch."""
