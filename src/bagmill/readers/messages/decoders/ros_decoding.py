"""CDR and ROS 1 messages, decoded by the capture's definitions, the user's, or those of a ROS distribution."""

import re
from collections.abc import Callable, Iterator
from functools import cache, cached_property, lru_cache
from typing import Any, NamedTuple

from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore
from rosbags.typesys.stores import empty

from bagmill.errors import CaptureError
from bagmill.readers import limits
from bagmill.readers.message import Channel, MalformedMessageError, UnreadFormError
from bagmill.readers.messages.compression import ZSTD_MAGIC, unpack_message
from bagmill.readers.messages.decoders.common_types import versions_of
from bagmill.readers.messages.decoders.definitions import fields, full_name, recorded_and_supplied
from bagmill.readers.messages.decoders.ros_form import RosForm

Types = dict[str, Any]  # as rosbags describes them: by name, constants and fields

_NEWEST_FIRST = [store for store in reversed(Stores) if store.name.startswith("ROS2")]
_UNUSABLE = (TypesysError, KeyError, SyntaxError, RecursionError, AssertionError, ValueError, TypeError, NameError)
_PLACEHOLDER = ("structure_needs_at_least_one_member", (Nodetype.BASE, ("uint8", 0)))
_UNREAD_FORMS = [bytes([0, form]) for form in (2, 3, *range(6, 12), *range(0x10, 0x16))]  # RTPS's and XTypes' numbers
_UNREAD_TYPES = ("wstring", "wchar", "float128")
_IDL = re.compile(r"^[^#\n]*?\bmodule\s+\w+\s*\{", re.MULTILINE)
_BOUND = re.compile(r"<=\d+")  # it takes no room in a message


class _UnknownTypeError(Exception):
    pass


class _UnreadTypeError(ValueError):
    pass


class _Size(NamedTuple):
    """The size of a type whose sequences are empty."""

    parts: int
    least_bytes: int
    depth: int


class _Layout(NamedTuple):
    deserialize: Callable[[memoryview, str], Any]
    longest: int  # a longer message could hold too many objects
    types: Types
    gathered: Types  # the definitions that the layout was made from


class RosDecoder:
    """Tries each layout that the type may have: stored definitions can be stubs, and distributions differ."""

    def __init__(self, channel: Channel) -> None:
        self._channel, self._name = channel, full_name(channel.type)
        self._is_cdr = channel.encoding == "cdr"
        self._problems: list[Exception] = []
        self._first = next(self._layouts(), None)
        if not self._first:
            raise self._refusal()

    def __call__(self, data: memoryview) -> Any:
        assert self._first
        # rosbag2 can compress each message, and says so only in metadata.yaml. No CDR message begins like this.
        if self._is_cdr and data[:4] == ZSTD_MAGIC:
            data = unpack_message(data, self._channel.topic)
        try:
            return self._decode(self._first, data)
        except MalformedMessageError as error:
            if self._is_cdr and data[:2] in _UNREAD_FORMS:
                raise UnreadFormError(UnreadFormError.reason) from error
            for layout in self._others:
                try:
                    return self._decode(layout, data)
                except MalformedMessageError:
                    continue
            raise

    def form(self, data: memoryview) -> RosForm | None:
        """None unless the message is plain and has the most trusted layout."""
        assert self._first
        try:
            form = RosForm(self._first.types, self._decode(self._first, data), data, is_cdr=self._is_cdr)
        except (MalformedMessageError, TypeError, IndexError):
            return None
        return form if form.is_whole else None

    @cached_property
    def _others(self) -> list[_Layout]:
        """The less trusted layouts. They are a list, since threads share a decoder and each must find them all."""
        assert self._first
        return list(self._layouts(self._first.gathered))

    def _decode(self, layout: _Layout, data: memoryview) -> Any:
        if len(data) > layout.longest:
            raise limits.too_many(self._channel.topic)
        try:
            return layout.deserialize(data, self._name)
        except (SerdeError, IndexError, AssertionError, OverflowError) as error:
            raise MalformedMessageError(str(error)) from error

    def _layouts(self, *known: Types) -> Iterator[_Layout]:
        """The layouts that the type may have, apart from the `known` ones, most trusted first."""
        tried = list(known)
        recorded, supplied = recorded_and_supplied(self._channel)
        # Whatever its encoding says, a service's schema may hold both kinds of text.
        from_capture = {name: (text, bool(_IDL.search(text))) for name, text in recorded.items()}
        from_user = {name: (text, False) for name, text in supplied.items()}
        common = [{name: (text, False) for name, text in version.items()} for version in versions_of(self._name)]
        for texts in (from_user | from_capture, from_capture | from_user, from_user, *(common if self._is_cdr else ())):
            for distribution in _NEWEST_FIRST if self._is_cdr else [Stores.ROS1_NOETIC]:
                try:
                    types = self._gather(texts, distribution)
                    if types not in tried:
                        tried.append(types)
                        yield self._layout(types)
                except (_UnknownTypeError, *_UNUSABLE) as error:
                    self._problems.append(error)

    def _gather(self, texts: dict[str, tuple[str, bool]], distribution: Stores) -> Types:
        types: Types = {}
        parsed: Types = {}
        pending = [self._name]
        for name in pending:
            if name in types:
                continue
            if name in texts and name not in empty.FIELDDEFS:
                parsed |= _parse(name, *texts[name])
            elif name not in parsed and not _standard(name, distribution):
                # The types of an action or a service share one IDL file.
                for other in (sibling for sibling in texts if texts[sibling][1]):
                    parsed |= _parse(other, *texts[other])
            if not (definition := parsed.get(name) or _standard(name, distribution)):
                raise _UnknownTypeError(name)
            members = [(field, self._sized(*described)) for field, described in definition[1]]
            types[name] = [], members or ([_PLACEHOLDER] if self._is_cdr else [])
            elements = (about[0] if kind >= Nodetype.ARRAY else (kind, about) for _, (kind, about) in definition[1])
            pending += [about for kind, about in elements if kind == Nodetype.NAME]
            if len(types) > limits.MAX_TYPES:
                raise self._too_large(f"{limits.MAX_TYPES:,} types")
        return types

    def _sized(self, kind: Nodetype, about: Any) -> tuple[Nodetype, Any]:
        """A type with `byte` and `char` made integers.

        `byte` is signed only in ROS 1, though rosbags always signs it, and `char` never is.
        """
        if kind >= Nodetype.ARRAY:
            return kind, (self._sized(*about[0]), about[1])
        if (name := about[0] if kind == Nodetype.BASE else about.rpartition("/")[2]) in _UNREAD_TYPES:
            raise _UnreadTypeError(name)
        if kind == Nodetype.BASE and name in ("byte", "char"):
            return kind, ("uint8" if self._is_cdr or name == "char" else "int8", 0)
        return kind, about

    def _layout(self, types: Types) -> _Layout:
        sizes: dict[str, _Size] = {}
        densities = [0.0]  # objects for each byte, in the sequences

        def measure(kind: Nodetype, about: Any, level: int) -> _Size:
            if kind == Nodetype.BASE:
                return _Size(1, 4 if about[0] == "string" else int(re.sub(r"\D", "", about[0]) or 8) // 8, 0)
            if kind != Nodetype.NAME:
                (inner_kind, inner), length = about
                item = measure(inner_kind, inner, level)
                is_array = inner_kind == Nodetype.BASE and inner[0] != "string"
                if kind == Nodetype.ARRAY:
                    return _Size(1 if is_array else 1 + item.parts * length, item.least_bytes * length, item.depth)
                if not item.least_bytes:
                    raise ValueError("it has a sequence of messages that take no room")
                densities.append(0 if is_array else (1 + item.depth) / item.least_bytes)
                return _Size(1, 4, item.depth)
            if about not in sizes and level < limits.MAX_DEPTH:
                members = [
                    measure(member[1][0], member[1][1], level + 1)
                    for member in types[about][1]
                    if member != _PLACEHOLDER
                ]
                least = sum(member.least_bytes for member in members) or int(self._is_cdr)
                depth = 1 + max((member.depth for member in members), default=0)
                sizes[about] = _Size(1 + sum(member.parts for member in members), least, depth)
            if about not in sizes or level + sizes[about].depth > limits.MAX_DEPTH:
                raise limits.too_deep(self._channel.topic)
            return sizes[about]

        measure(Nodetype.NAME, self._name, 0)
        # rosbags writes a line of code for each, so this comes before it sees the types.
        if sum(size.parts for size in sizes.values()) > limits.MAX_FIXED_PARTS:
            raise self._too_large(f"{limits.MAX_FIXED_PARTS:,} fields")
        # A store for each layout, since one capture can hold two versions of a type.
        store = Typestore(empty)
        store.register({name: described for name, described in types.items() if name not in store.fielddefs})
        store.get_msgdef(self._name)
        longest = int(limits.MAX_OBJECTS / max(densities)) if max(densities) else limits.MAX_MESSAGE
        deserialize = store.deserialize_cdr if self._is_cdr else store.deserialize_ros1
        return _Layout(deserialize, longest, store.fielddefs, types)

    def _too_large(self, limit: str) -> CaptureError:
        return CaptureError(f"the type of {self._channel.topic} is over the limit of {limit}. Choose another topic.")

    def _refusal(self) -> CaptureError:
        error, about = self._problems[0], f"{self._channel.topic} has type {self._channel.type or 'unknown'}"
        remedy = "Give its package's definitions in the profile, as `messages: [folders of .msg]`."
        if isinstance(error, _UnreadTypeError):
            return CaptureError(f"{about}, which has a {error}, and middlewares differ on those. Choose another topic.")
        if isinstance(error, _UnknownTypeError):
            return CaptureError(f"{about}, but the capture has no definition of {error!s:.200}. {remedy}")
        reason = f"{type(error).__name__}: {str(error).partition(chr(10))[0]:.80}"
        return CaptureError(f"{about}, whose definition cannot be used ({reason}). {remedy}")


def _standard(name: str, distribution: Stores) -> Any:
    return empty.FIELDDEFS.get(name) or _types_of(distribution).get(name)


@cache
def _types_of(distribution: Stores) -> Types:
    """A distribution's types. They are slow to load, and not needed for a capture that defines all its types."""
    return get_typestore(distribution).fielddefs


@lru_cache(maxsize=1024)
def _parse(name: str, text: str, is_idl: bool) -> Types:
    if is_idl:
        return get_types_from_idl(re.sub(r"(?m)^[ \t]*#.*$", "", text))
    lines = [f"{_BOUND.sub('', kind)} {field}\n" for kind, field in fields(text)]
    if len(lines) > limits.MAX_FIXED_PARTS:
        raise ValueError(f"it has more than the limit of {limits.MAX_FIXED_PARTS:,} fields")
    [definition] = get_types_from_msg("".join(lines), name).values()
    return {name: definition}
