"""Checks on a dataset as a whole."""

from typing import TypedDict


class DatasetCheck(TypedDict):
    check: str
    passed: bool
    detail: str
