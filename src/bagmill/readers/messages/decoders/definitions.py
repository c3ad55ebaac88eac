"""The text of ROS type definitions, and how those that a user supplies travel with a channel."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

from bagmill.readers.limits import MAX_SCHEMA
from bagmill.readers.message import Channel
from bagmill.readers.messages.decoders.interfaces import with_derived

ROS_ENCODINGS = ("cdr", "ros1")

_RULE = "=" * 80
# In a channel's schema, the user's definitions follow the capture's after this line.
_SUPPLIED = b"\n# supplied by the profile\n"
_SECTION = re.compile(r"^={3,}[ \t]*\n(?:MSG|IDL|SRV|ACTION): *(\S+)[ \t]*$", re.MULTILINE)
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
    by_type = {full_name(heading): body for heading, body in zip(rest[::2], rest[1::2], strict=True)}
    return with_derived(by_type | {name: first} if first.strip() else by_type)


def fields(definition: str) -> Iterator[tuple[str, str]]:
    """Each field's type and name. Constants and defaults take no room in a message, and parsers differ on them."""
    for line in definition.splitlines():
        if (match := _FIELD.match(line)) and not match[3]:
            yield match[1].replace("roslib/Header", "std_msgs/Header"), match[2]


def with_supplied(channel: Channel, definitions: Mapping[str, str]) -> Channel:
    """The channel with those of the user's definitions that its type may need."""
    if not definitions or channel.encoding not in ROS_ENCODINGS or len(channel.schema) > MAX_SCHEMA:
        return channel
    name = full_name(channel.type)
    recorded = sections(channel.schema.decode(errors="replace"), name)
    definitions = _adopted(with_derived(dict(definitions)), name.partition("/")[0], recorded)
    pending, reached = [name], {name}
    for type_name in pending:
        for kind, _ in fields(f"{recorded.get(type_name, '')}\n{definitions.get(type_name, '')}"):
            if (needed := full_name(kind.partition("[")[0], type_name.partition("/")[0])) not in reached:
                reached.add(needed)
                pending.append(needed)
    supplied = "".join(
        f"{_RULE}\nMSG: {supplied_type}\n{definitions[supplied_type]}\n"
        for supplied_type in pending
        if supplied_type in definitions
    )
    return replace(channel, schema=channel.schema + _SUPPLIED + supplied.encode()) if supplied else channel


def _adopted(definitions: Mapping[str, str], package: str, recorded: Mapping[str, str]) -> Mapping[str, str]:
    """The definitions, also under this package if nothing else defines it.

    A folder of .msg files is often not named for its package.
    """
    if any(name.startswith(f"{package}/") for name in (*definitions, *recorded)) or package in _standard_packages():
        return definitions
    counts = Counter(name.rpartition("/")[2] for name in definitions)
    renamed = {f"{package}/msg/{name.rpartition('/')[2]}": text for name, text in definitions.items()}
    return {**definitions, **{name: text for name, text in renamed.items() if counts[name.rpartition("/")[2]] == 1}}


@cache
def _standard_packages() -> set[str]:
    from rosbags.typesys import Stores, get_typestore  # slow to load, and listing a source does without it

    return {name.partition("/")[0] for name in get_typestore(Stores.LATEST).fielddefs}


def recorded_and_supplied(channel: Channel) -> tuple[dict[str, str], dict[str, str]]:
    recorded, _, supplied = channel.schema.partition(_SUPPLIED)
    name = full_name(channel.type)
    return sections(recorded.decode(errors="replace"), name), sections(supplied.decode(errors="replace"), name)
