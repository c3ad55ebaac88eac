"""Feeds a policy on the robot as it was fed in training. It needs only a published set's folder, and sends nothing."""

from bagmill.adapter.adapter import Adapter
from bagmill.errors import AdapterError

__all__ = ["Adapter", "AdapterError"]
