"""Step 3: stored episodes and labels become Parquet tables. Start at `build.py`."""
