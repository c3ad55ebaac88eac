import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(HF_HUB_OFFLINE="1", NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
os.environ.update(DAGSTER_DISABLE_TELEMETRY="1")
for name in ("DAGSTER_HOME", "BAGMILL_PROJECT"):
    os.environ.pop(name, None)

pytest.register_assert_rewrite("aligned", "lab", "read_back", "viewing")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

CHECKOUT = Path(__file__).resolve().parents[1]


def needed(path):
    """Outside CI, a test that lacks something large is skipped; in CI that would hide a fault."""
    if not path.exists():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{path} is missing")
    return path


@pytest.fixture(scope="session")
def recordings():
    return needed(CHECKOUT.parent / "shared/recordings")


@pytest.fixture(scope="session")
def published_demo(tmp_path_factory):
    """A copy of the demo's version, whose project is gone."""
    from lab import command

    folder = tmp_path_factory.mktemp("demo")
    command("demo", "project", cwd=folder)
    shutil.copytree(folder / "project/store/datasets/demo/v1", folder / "copy")
    shutil.rmtree(folder / "project")
    return folder / "copy"


@pytest.fixture
def lab(tmp_path):
    from lab import Lab

    return Lab(tmp_path)
