"""docs/python.md lists the public API, and its example runs."""

import ast
import inspect
import pkgutil
import re

import pytest

import bagmill
import bagmill.plugins
import bagmill.training
from checkout import CHECKOUT
from lab import Lab

PAGE = (CHECKOUT / "docs/python.md").read_text()
# By name, the parameters that the page shows.
LISTED = {
    name: re.findall(r"\w+", parameters)
    for name, parameters in re.findall(r"`((?:bagmill|mill|episode|report|outcome)\.[\w.]+)(\(.*?\))?`", PAGE)
}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The example's variables, after it ran on a project that has the demo's names."""
    folder = tmp_path_factory.mktemp("python")
    lab = Lab(folder / "demo", datasets={"demo": {"formats": ["lerobot"]}})
    lab.record("a.mcap", {"task": "pick", "success": "true"})
    variables = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], variables)
    return variables | {"outcome": variables["report"].datasets["demo"]}


def test_the_example_publishes_and_labels(example):
    assert example["outcome"].status == "published"
    [entry] = example["mill"].label_history(example["episode"].row["episode_id"])
    assert entry["labels"] == {"scene": "sink"}


def test_each_listed_name_exists_with_its_parameters(example):
    assert len(LISTED) > 60
    for name, parameters in LISTED.items():
        owner, _, attribute = name.rpartition(".")
        if owner == "bagmill.training.torchrl":  # importing it needs torch
            module = ast.parse((CHECKOUT / "src/bagmill/training/torchrl.py").read_text())
            assert attribute in [node.name for node in module.body if isinstance(node, ast.FunctionDef)]
            continue
        value = getattr(example.get(owner) or pkgutil.resolve_name(owner), attribute)
        if parameters or inspect.ismethod(value):
            declared = inspect.signature(value).parameters.values()
            assert parameters == [given.name for given in declared if given.kind != given.VAR_KEYWORD], name


def test_each_public_name_is_listed(example):
    public = [f"mill.{name}" for name in dir(example["mill"]) if not name.startswith("_")]
    for module in (bagmill, bagmill.plugins, bagmill.training):
        public += [f"{module.__name__}.{name}" for name in module.__all__]
    assert [name for name in public if name not in LISTED] == []
