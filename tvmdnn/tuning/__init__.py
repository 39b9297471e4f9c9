"""Searching for knobs, and the records of what was found. `compile` imports this, so it stays light."""
