"""An episode that is unlike the others of its task. The catalog raises the flag, by `quality/outliers.py`."""

from bagmill.quality.contract import Check, Threshold

CHECK = Check(
    "outlier",
    version=0,
    column="outlier_score",
    meaning="How far it lies from its task's other episodes, in robust standard deviations",
    threshold=Threshold(5),
)
