"""The text of ROS type definitions, and how a user's own travel with a channel."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

from bagmill.readers.limits import MAX_SCHEMA
from bagmill.readers.messages.message import Channel

ROS_ENCODINGS = ("cdr", "ros1")

_RULE = "=" * 80
# In a channel's schema, the user's definitions follow the capture's after this line.
_SUPPLIED = b"\n# supplied by the profile\n"
_SECTION = re.compile(r"^={3,}[ \t]*\n(?:MSG|IDL): *(\S+)[ \t]*$", re.MULTILINE)
_FIELD = re.compile(r"[ \t]*([^\s#@]+)[ \t]+([^\s#=]+)([ \t]*=)?")


def full_name(name: str, package: str = "") -> str:
    """`pkg/msg/Type`, from any of the ways to write it."""
    if name in ("Header", "roslib/Header"):
        return "std_msgs/msg/Header"
    *folders, last = name.split("/")
    return name if len(folders) > 1 else f"{folders[0] if folders else package}/msg/{last}"


def sections(text: str, name: str) -> dict[str, str]:
    """The definitions that a schema strings together, by type. The first, if it has no heading, is `name`'s."""
    first, *rest = _SECTION.split(text.replace("\r\n", "\n"))
    found = {full_name(heading): body for heading, body in zip(rest[::2], rest[1::2], strict=True)}
    return found | {name: first} if first.strip() else found


def fields(definition: str) -> Iterator[tuple[str, str]]:
    """Each field's type and name. Constants and defaults take no room in a message, and parsers differ on them."""
    for line in definition.splitlines():
        if (found := _FIELD.match(line)) and not found[3]:
            yield found[1].replace("roslib/Header", "std_msgs/Header"), found[2]


def with_supplied(channel: Channel, definitions: Mapping[str, str]) -> Channel:
    """The channel with those of the user's definitions that its type may need."""
    if not definitions or channel.encoding not in ROS_ENCODINGS or len(channel.schema) > MAX_SCHEMA:
        return channel
    name = full_name(channel.type)
    own = sections(channel.schema.decode(errors="replace"), name)
    definitions = _adopted(definitions, name.partition("/")[0], own)
    pending, reached = [name], {name}
    for each in pending:
        for kind, _ in fields(f"{own.get(each, '')}\n{definitions.get(each, '')}"):
            if (needed := full_name(kind.partition("[")[0], each.partition("/")[0])) not in reached:
                reached.add(needed)
                pending.append(needed)
    supplied = "".join(f"{_RULE}\nMSG: {each}\n{definitions[each]}\n" for each in pending if each in definitions)
    return replace(channel, schema=channel.schema + _SUPPLIED + supplied.encode()) if supplied else channel


def _adopted(definitions: Mapping[str, str], package: str, own: Mapping[str, str]) -> Mapping[str, str]:
    """A folder of .msg files is often not named for its package, so a package that nothing defines takes them."""
    if any(name.startswith(f"{package}/") for name in (*definitions, *own)) or package in _standard_packages():
        return definitions
    counts = Counter(name.rpartition("/")[2] for name in definitions)
    renamed = {f"{package}/msg/{name.rpartition('/')[2]}": text for name, text in definitions.items()}
    return {**definitions, **{name: text for name, text in renamed.items() if counts[name.rpartition("/")[2]] == 1}}


@cache
def _standard_packages() -> set[str]:
    from rosbags.typesys import Stores, get_typestore  # slow to load, and listing a source does without it

    return {name.partition("/")[0] for name in get_typestore(Stores.LATEST).fielddefs}


def own_and_supplied(channel: Channel) -> tuple[dict[str, str], dict[str, str]]:
    own, _, supplied = channel.schema.partition(_SUPPLIED)
    name = full_name(channel.type)
    return sections(own.decode(errors="replace"), name), sections(supplied.decode(errors="replace"), name)
