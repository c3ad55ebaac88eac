"""The manual agrees with the code. `python tests/test_docs.py` rewrites the catalog's lists of columns."""

import re
from pathlib import Path

import yaml
from pydantic import BaseModel

from bagmill.catalog import schema
from bagmill.cli.main import app
from bagmill.project import action_forms, calibration, camera_calibration, datasets, episodes, profile, settings
from bagmill.project import mappings as sources
from bagmill.quality.registry import Checks
from bagmill.validation import parse

ROOT = Path(__file__).parents[1]
PAGES = sorted(ROOT.glob("docs/**/*.md"))
MARK = "<!-- columns -->\n"


def column_lists():
    sections = {
        "Episodes": schema.EPISODE_COLUMNS,
        "Each of `sources`": schema.SOURCE_FIELDS,
        "Each of `findings`": schema.FINDING_FIELDS,
        "Captures": schema.CAPTURE_COLUMNS,
        "Spans": schema.SPAN_COLUMNS,
    }
    return "".join(
        f"\n### {title}\n\n"
        + "".join(
            f"- `{name}` ({column.dtype.base_type().__name__.lower()}): {column.meaning}\n"
            for name, column in columns.items()
        )
        for title, columns in sections.items()
    )


def page(name):
    return (ROOT / "docs" / name).read_text()


def test_the_catalogs_columns_are_documented_as_declared():
    assert page("catalog.md").partition(MARK)[2] == column_lists(), __doc__


def test_every_key_and_command_is_documented():
    models = [
        each
        for module in (action_forms, calibration, camera_calibration, datasets, episodes, profile, settings, sources)
        for each in vars(module).values()
        if isinstance(each, type) and issubclass(each, BaseModel)
    ]
    keys = {field.alias or name for model in models for name, field in model.model_fields.items()}
    keys |= Checks().thresholds.keys()
    pages = ("project-file", "annotations", "calibration", "cameras", "datasets", "formats", "quality", "deployment")
    text = "".join(page(f"{name}.md") for name in pages)
    assert [key for key in sorted(keys) if not re.search(rf"[`{{ \n]{key}[`:]", text)] == []
    assert [
        each.callback for each in app.registered_commands if f"`{each.callback.__name__}" not in page("commands.md")
    ] == []


def test_the_example_project_file_is_valid():
    example = re.search(r"```yaml\n(.*?)```", page("project-file.md"), re.DOTALL)[1]
    assert list(parse(settings.ProjectFile, example.encode(), "example")[0].datasets) == ["pick"]


def test_the_example_dataset_is_valid():
    example = yaml.safe_load(re.search(r"```yaml\n(.*?)```", page("datasets.md"), re.DOTALL)[1])
    assert datasets.Dataset(**example["datasets"]["pick"]).pad


def prose(file):
    return re.sub(r"```.*?```", "", file.read_text(), flags=re.DOTALL)


def links(file):
    """The file and the anchor of each link within the checkout."""
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(file)):
        yield (file.parent / path).resolve() if path else file, anchor


def anchors(file):
    """The headings, as GitHub names them."""
    headings = re.findall(r"^#+ (.*)$", prose(file), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_to_a_file_and_a_heading():
    assert [
        (file.name, target.name, anchor)
        for file in [ROOT / "README.md", ROOT / "CHANGELOG.md", *PAGES]
        for target, anchor in links(file)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ] == []


def test_the_readme_lists_every_page():
    assert {file.resolve() for file in PAGES} - {target for target, _ in links(ROOT / "README.md")} == set()


if __name__ == "__main__":
    (ROOT / "docs/catalog.md").write_text(page("catalog.md").partition(MARK)[0] + MARK + column_lists())
