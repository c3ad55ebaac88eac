"""Plug-ins load from files and installed packages, belong to their project, and reach a worker unchanged."""

import pickle
import subprocess
import sys
import textwrap
from functools import partial

import pytest

from bagmill.errors import PluginError, ProjectError
from bagmill.workers.local import LocalWorkers
from lab import Lab

HEAD = "from bagmill import plugins\n"


def load(lab, text, **files):
    for name, content in {"lab": HEAD + textwrap.dedent(text), **files}.items():
        (lab.root / f"{name}.py").write_text(textwrap.dedent(content))
    lab.settings["plugins"] = ["lab.py"]
    return {plugin.name: plugin for plugin in lab.mill.settings().plugins}


SCALED = """
    @plugins.column("scaled", version=1)
    def scaled(value):
        import factors
        return value * factors.FACTOR
    """


def test_two_projects_keep_their_own_plugins_and_sibling_files(tmp_path):
    first = load(Lab(tmp_path / "first"), SCALED, factors="FACTOR = 2")["scaled"]
    second = load(Lab(tmp_path / "second"), SCALED, factors="FACTOR = 3")["scaled"]
    assert (first(5), second(5)) == (10, 15)
    assert "factors" not in sys.modules
    assert not Lab(tmp_path / "third").mill.settings().plugins


def test_a_worker_runs_the_code_that_was_loaded_whatever_the_files_say_by_then(lab):
    plugin = load(lab, SCALED, factors="FACTOR = 2")["scaled"]
    assert load(lab, SCALED, factors="FACTOR = 7")["scaled"](5) == 35
    call = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(5))"
    assert subprocess.check_output([sys.executable, "-c", call], input=pickle.dumps(plugin)) == b"10\n"


TWO = """
    import math
    from shared import double, triple
    LIMIT = 1
    OTHER = 2
    TABLE = {}
    TABLE["a"] = 5

    def helper(value):
        return min(value, LIMIT)

    @plugins.check("first", version=1, above=2.0)
    def first(episode):
        "What it measures."
        return helper(double(episode)) + TABLE["a"]

    @plugins.check("second", version=1)
    def second(episode):
        first = triple(OTHER)
        return first
    """
SHARED = "def double(x):\n    return 2 * x\ndef triple(x):\n    return 3 * x\n"


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("LIMIT = 1", "LIMIT = 3", {"first"}),
        ("min(value", "max(value", {"first"}),
        ("2 * x", "x + x", {"first"}),
        ("3 * x", "x * 3", {"second"}),
        ("OTHER = 2", "OTHER = 4", {"second"}),
        ('"second", version=1', '"second", version=2', {"second"}),
        ('["a"] = 5', '["a"] = 6', {"first", "second"}),
        ("+ TABLE", "- TABLE", {"first"}),
        ("above=2.0", "above=3.0", set()),
        ("What it measures.", "Other words.", set()),
        ("import math", "import math, os  # a comment\n\n", set()),
    ],
)
def test_an_edit_changes_the_lineage_of_only_the_plugins_that_it_reaches(lab, old, new, changed):
    before, digest = load(lab, TWO, shared=SHARED), lab.mill.settings().digest
    after = load(lab, TWO.replace(old, new), shared=SHARED.replace(old, new))
    assert {name for name in before if before[name].lineage != after[name].lineage} == changed
    assert lab.mill.settings().digest != digest


@pytest.mark.parametrize(
    "text",
    [
        "BOX = [0]\ndef fill(x): BOX[0] = x\n_ = fill(111)\nget = lambda: BOX[0]",
        "def setup(x): globals().update(K=x)\nok: bool = setup(111)\nget = lambda: K",
        "class Base: ...\nclass Child(Base): k = 111\nget = lambda: Base.__subclasses__()[0].k",
        "import patch\nfrom limits import get",
        "from patch import OTHER\nfrom limits import get\nUNUSED = OTHER",
        "from limits import TABLE, enter\n@enter\ndef entered(): return 111\nget = lambda: TABLE[0]()",
    ],
)
def test_an_edit_of_a_statement_that_acts_at_import_changes_the_lineage(lab, text):
    text += "\n@plugins.column('mine', version=1)\ndef mine(_): return get()"
    limits = "K = 0\nTABLE = []\nenter = TABLE.append\ndef get(): return K"
    patch = "import limits\nlimits.K = 111\nOTHER = 1"
    before = load(lab, text, limits=limits, patch=patch)["mine"]
    after = load(lab, text.replace("111", "222"), limits=limits, patch=patch.replace("111", "222"))["mine"]
    assert (before(None), after(None)) == (111, 222)
    assert before.lineage != after.lineage


def test_an_edit_of_a_plugins_body_changes_no_other_lineage(lab):
    text = "def f(_): return 1\ng = plugins.check('a', version=1)(f)\n@plugins.check('b', version=1)\ndef b(_): ..."
    text += "\nimport numpy\n@plugins.check('c', version=1)\n@numpy.errstate(all='ignore')\ndef c(_): return 1"
    before, after = load(lab, text), load(lab, text.replace("return 1", "return 2"))
    assert [name for name in before if before[name].lineage != after[name].lineage] == ["a", "c"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def f(:", r"lab\.py, line 2 is not valid Python"),
        ("import not_installed", r"lab\.py, line 2 raised ModuleNotFoundError"),
        ("x = 1", r"lab\.py declares no plug-in"),
        ("@plugins.check('Too fast', version=1)\ndef f(e): ...", r"line 2 .*'Too fast' cannot name a plug-in"),
        ("@plugins.check('a', version=1.5)\ndef f(e): ...", r"line 2 .*the version is 1\.5"),
        ("@plugins.check('a', version=1, keeps_out=True)\ndef f(e): ...", "needs a threshold"),
        ("@plugins.check('a', version=1)\ndef f(e): ...\n" * 2, r"line 4: the check plug-in a is also .*line 2"),
    ],
)
def test_a_wrong_plugin_file_is_refused_with_its_line(lab, text, message):
    with pytest.raises(ProjectError, match=message):
        load(lab, text)


def test_what_a_plugin_prints_goes_to_stderr(lab, capsys):
    load(lab, "print('loading')\n@plugins.column('loud', version=1)\ndef f(text): print(text)")["loud"]("called")
    print("result")
    assert capsys.readouterr() == ("result\n", "loading\ncalled\n")


def test_an_exception_names_the_plugin_and_the_line(lab):
    plugin = load(lab, SCALED, factors="FACTOR = None")["scaled"]
    with pytest.raises(PluginError, match=r"the column plug-in scaled \(.*lab\.py, line 6\) raised TypeError"):
        plugin(5)


@pytest.mark.slow
def test_a_hang_deep_in_a_library_names_the_plugin(lab):
    text = "import threading\n@plugins.column('stuck', version=1)\ndef f(e): threading.Event().wait()"
    workers = LocalWorkers(1, stall_s=1)
    [(_, outcome)] = workers.map([(0, partial(load(lab, text)["stuck"], None))])
    workers.close()
    assert "no progress for 1 s, in the column plug-in stuck, in wait (threading.py" in str(outcome)


def test_an_installed_package_is_found_by_its_entry_point_and_its_edits_are_seen(lab, tmp_path, monkeypatch):
    site = tmp_path / "site"
    for name, text in {
        "lab_tools-1.dist-info/METADATA": "Name: lab-tools\nVersion: 1\n",
        "lab_tools-1.dist-info/entry_points.txt": "[bagmill.plugins]\ntools = lab_tools\n",
        "lab_tools/__init__.py": "from . import columns\n",
        "lab_tools/columns.py": HEAD + "@plugins.column('scaled', version=3)\ndef scaled(value): return 2 * value\n",
    }.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_text(text)
    monkeypatch.syspath_prepend(site)
    [before] = lab.mill.settings().plugins
    assert (before.lineage[:10], before(5)) == ("scaled.v3.", 10)
    (site / "lab_tools/columns.py").write_text(text.replace("2 *", "20 *"))
    [after] = lab.mill.settings().plugins
    assert (after(5), before(5)) == (100, 10)
    assert after.lineage != before.lineage
    call = f"import pickle, sys; sys.path.append({str(site)!r}); print(pickle.load(sys.stdin.buffer)(5))"
    stale = subprocess.run([sys.executable, "-c", call], input=pickle.dumps(before), capture_output=True)
    assert b"another version of the plug-in package lab_tools" in stale.stderr
