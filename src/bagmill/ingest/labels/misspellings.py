"""Finds standard labels that were given under a misspelt name, or one level down."""

import json
import re
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache

from bagmill.errors import LabelError
from bagmill.model.labels import STANDARD_LABELS, Labels, clean_labels, label_name

_VERDICTS = ("success", "exclude")
_LIKENESS, _LONGEST = 0.85, 8  # of a name with one letter wrong, missing or added
# Under any other name, as in a recorder's `depth: {exclude: true}`, they need not be about the episode.
_GROUP = re.compile(r"labels?|tags|annotations?|review|meta(data)?|episode", re.IGNORECASE)


def meant_labels(labels: Labels) -> Labels:
    """The standard labels that these imply and do not give themselves. They are still to be cleaned."""
    meant: Labels = {}
    for name, value in labels.items():
        if verdict := verdict_meant_by(name):
            with suppress(LabelError):  # such as a recorder's `excludes: /rosout`
                meant |= clean_labels({verdict: value})
        elif _GROUP.fullmatch(name):
            meant |= _within(value)
    return {name: value for name, value in meant.items() if value is not None and labels.get(name) is None}


@lru_cache(maxsize=4096)
def verdict_meant_by(name: str) -> str | None:
    """`success` or `exclude`, if the name is a slip for one. `unsuccessful` and `successes` are none."""
    word = re.sub(r"^is[ _-]?|ful+$", "", name.lower())
    may_be_one = name not in _VERDICTS and len(word) <= _LONGEST
    return next(iter(get_close_matches(word, _VERDICTS, 1, _LIKENESS)), None) if may_be_one else None


def _within(text: object) -> Labels:
    """A nested label is JSON text."""
    with suppress(ValueError, RecursionError):
        if isinstance(text, str) and isinstance(nested := json.loads(text), dict):
            known = (*STANDARD_LABELS, *_VERDICTS)
            meant = {label_name(key): value for key, value in nested.items()}
            return {name: value for name, value in meant.items() if name in known} | meant_labels(meant)
    return {}
