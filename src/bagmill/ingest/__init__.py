"""Step 1: new captures go from the robots' sources into the archive. Start at `captures.py`."""
