"""Step 2: archived captures become stored episodes. Start at `captures.py`."""
