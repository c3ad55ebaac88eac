"""The files that a profile names. Their content is read once, and is part of every key."""

import ast
import hashlib
from dataclasses import dataclass, field
from pathlib import Path

from bagmill.errors import ProjectError, did_you_mean, listed
from bagmill.project.mappings import NumberMapping
from bagmill.project.profile import Profile
from bagmill.project.urdf import Joint, read_chain

MAX_BYTES = 64 << 20


@dataclass(frozen=True)
class NamedFiles:
    contents: dict[str, bytes] = field(default_factory=dict)  # URDFs and functions, by the path as written
    definitions: dict[str, str] = field(default_factory=dict)  # .msg texts, by type

    def everything(self) -> dict[str, bytes]:
        return self.contents | {f"{name}.msg": text.encode() for name, text in self.definitions.items()}

    def chain(self, mapping: NumberMapping) -> list[tuple[Joint, bool]]:
        """The joints of a pose that is computed from a URDF."""
        return read_chain(
            self.contents[mapping.urdf or ""], mapping.urdf or "", mapping.parent or "", mapping.child or ""
        )

    def hashes(self) -> dict[str, str]:
        return {name: hashlib.sha256(content).hexdigest() for name, content in self.everything().items()}


def read_named(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ProjectError(
            f"{path} cannot be read ({error.strerror}). A path is relative to the file that gives it."
        ) from error
    if len(content) > MAX_BYTES:
        raise ProjectError(f"{path} is larger than {MAX_BYTES >> 20} MiB, the limit for a file that settings name.")
    return content


def is_blank(content: bytes) -> bool:
    """Whether a file holds only white space, a byte order mark, or the zeros that a crash leaves."""
    return not content.strip(b" \t\r\n\f\v\0\xef\xbb\xbf\xfe\xff")


def read_named_files(root: Path, profile: Profile) -> NamedFiles:
    contents = {}
    for _, mapping in profile.computed():
        assert mapping.urdf
        contents[mapping.urdf] = read_named(root / Path(mapping.urdf).expanduser())
        NamedFiles(contents).chain(mapping)
    for written in (function for _, mapping in profile.mappings() if (function := getattr(mapping, "function", None))):
        file, _, name = written.rpartition(":")
        contents[file] = read_named(root / Path(file).expanduser())
        _check_function(contents[file], file, name)
    return NamedFiles(contents, read_definitions([root / Path(folder).expanduser() for folder in profile.messages]))


def _check_function(content: bytes, file: str, name: str) -> None:
    """Check that the file defines the function. It is only parsed, since only a conversion runs a `function`."""
    try:
        statements = ast.parse(content, file).body
    except (SyntaxError, ValueError) as error:
        raise ProjectError(f"{file} is not valid Python: {error}.") from error
    defined = [statement.name for statement in statements if isinstance(statement, ast.FunctionDef)]
    if name not in defined:
        raise ProjectError(f"{file} defines no function {name!r}, only {listed(defined)}.{did_you_mean(name, defined)}")


def read_definitions(folders: list[Path]) -> dict[str, str]:
    """The texts of .msg, .srv and .action files by type. Each lies in its package's folder, or in `msg` and so on."""
    definitions: dict[str, tuple[Path, str]] = {}
    for folder in folders:
        paths = sorted(path for kind in ("msg", "srv", "action") for path in folder.resolve().rglob(f"*.{kind}"))
        if not paths:
            raise ProjectError(f"{folder} holds no .msg file. Give a package's folder, or one that holds several.")
        for path in paths:
            kind = path.suffix[1:]
            package = path.parent.parent.name if path.parent.name == kind else path.parent.name
            text = "\n".join(read_named(path).decode("utf-8-sig", "replace").splitlines()) + "\n"
            first, same = definitions.setdefault(f"{package}/{kind}/{path.stem}", (path, text))
            if same != text:
                raise ProjectError(f"{first} and {path} define one type in two ways. Name the folder of only one.")
    return {name: text for name, (_, text) in definitions.items()}
