"""What a pattern of a robot's `include` or `exclude` matches."""

import fnmatch
import re
from functools import lru_cache


def matches(name: str, pattern: str) -> bool:
    """Whether a path under a source matches. A pattern that matches a folder or a set matches all that is in it."""
    return bool(_compiled(pattern).match(name))


@lru_cache(maxsize=4096)
def _compiled(pattern: str) -> re.Pattern[str]:
    path = "*" if pattern in (".", "./", "/") else re.sub(r"^(\.?/)+", "", pattern).rstrip("/")
    start, *parts = path.split("**/")
    paths = [start]
    for part in parts:  # `**/` is any number of folders, and also none
        paths = [before + folders + part for before in paths for folders in ("", "*/")]
    globs = [*paths, *(f"{path}/*" for path in paths)]
    if re.fullmatch(r"[^/*?\[]+/?", pattern):  # a plain name is a folder's at any depth, as in .gitignore
        globs.append(f"*/{path}/*")
    return re.compile("|".join(map(fnmatch.translate, globs)))
