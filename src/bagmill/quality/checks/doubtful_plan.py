"""A trajectory that controllers would run in different ways. Aligning raises the flag."""

from bagmill.quality.contract import Check

CHECK = Check("doubtful_plan", version=0, keeps_out=True)
