"""Step 4: the catalog becomes dataset versions. Start at `plans.py`, then `export.py` and `versions.py`."""
