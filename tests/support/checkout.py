"""Where the tests find the checkout and the third-party recordings beside it."""

import os
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
TESTS = CHECKOUT / "tests"
RECORDINGS = CHECKOUT.parent / "shared/recordings"


def needed(path):
    """Outside CI, a test that lacks something large is skipped; in CI that would hide a fault."""
    if not path.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{path} is missing")
    return path
