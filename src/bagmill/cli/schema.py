"""`bagmill schema`."""

from bagmill.cli.options import ProjectOption
from bagmill.cli.output import print_json


def schema(project: ProjectOption = None) -> None:
    """Print a JSON Schema of bagmill.yaml, for editors. In a project, it knows the plug-ins."""
    from bagmill.plugins.plugin import Plugins
    from bagmill.project.json_schema import project_schema
    from bagmill.project.load import PROJECT_FILE, find_project, load_listed_plugins

    root = find_project(project)
    print_json(project_schema(load_listed_plugins(root) if project or (root / PROJECT_FILE).exists() else Plugins()))
