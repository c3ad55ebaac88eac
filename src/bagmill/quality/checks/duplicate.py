"""An episode that repeats another. The catalog raises the flag, by `quality/duplicates.py` and `quality/copies.py`."""

from bagmill.quality.contract import Check, Threshold

CHECK = Check(
    "duplicate",
    version=0,
    column="duplicate_share",
    meaning="The share of its moments that an episode that stays in also holds",
    threshold=Threshold(0.25),
    keeps_out=True,
)
