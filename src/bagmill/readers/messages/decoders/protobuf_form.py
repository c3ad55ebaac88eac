"""Where a protobuf message's numbers lie, which holds for every message whose fields have the same lengths."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor  # type: ignore[import-untyped]

from bagmill.model.episode import Array
from bagmill.readers.messages.decoders.field_offsets import FieldOffsets
from bagmill.readers.messages.decoders.forms import FIRST_TRACE

_VARINT, _FIXED_64, _SIZED, _FIXED_32 = 0, 1, 2, 5  # wire types
_FIXED = {
    FieldDescriptor.TYPE_DOUBLE: "<d",
    FieldDescriptor.TYPE_FLOAT: "<f",
    FieldDescriptor.TYPE_FIXED32: "<I",
    FieldDescriptor.TYPE_FIXED64: "<Q",
    FieldDescriptor.TYPE_SFIXED32: "<i",
    FieldDescriptor.TYPE_SFIXED64: "<q",
}
# Booleans, enums and zigzag integers count as a part of the form.
_VARINTS = {
    FieldDescriptor.TYPE_INT32: "<i4",
    FieldDescriptor.TYPE_INT64: "<i8",
    FieldDescriptor.TYPE_UINT32: "<u4",
    FieldDescriptor.TYPE_UINT64: "<u8",
}
_GOES_ON = 0x80  # the bit of a varint's byte that says so
_OVER_32_BITS = 0x70  # the bits of its fifth byte


class ProtobufForm(FieldOffsets):
    """Raises ValueError for what only an unusual writer sends."""

    def __init__(self, descriptor: Any, data: memoryview, decode: Callable[[memoryview], Any]) -> None:
        super().__init__(data)
        self._fixed_bits[:] = 0xFF
        self._data, self._varint_sizes = bytes(data), dict[int, int]()
        self.traced = decode(memoryview(self._traced_message(descriptor, 0, len(data))))

    def _column(self, messages: Array, position: int) -> Array:
        if not (size := self._varint_sizes.get(position)):
            return super()._column(messages, position)
        values = np.zeros(len(messages), np.uint64)
        for index in range(size):
            values |= (messages[:, position + index] & 0x7F).astype(np.uint64) << np.uint64(7 * index)
        return values.astype(self.dtypes[position])

    def is_time(self, position: int) -> bool:
        size = self._varint_sizes.get(position)
        if size == 5 and not super().is_time(position):
            return bool(self._fixed_bits[position + 4] & ~self._example[position + 4] & 0x7F == _OVER_32_BITS)
        return super().is_time(position) or (size or 8) < 5

    def _traced_message(self, descriptor: Any, position: int, end: int) -> bytes:
        """The message's bytes, with each number replaced by its trace."""
        traced, is_entry = b"", descriptor.GetOptions().map_entry
        while position < end:
            tag, start = self._varint(position)
            field, wire = descriptor.fields_by_number.get(tag >> 3), tag & 7
            field = None if is_entry and tag >> 3 == 1 else field  # a map is sorted by its keys
            if wire == _SIZED:
                size, start = self._varint(start)
                content, position = self._traced_content(field, start, start + size), start + size
                traced += _as_varint(tag) + _as_varint(len(content)) + content
            else:
                content, position = self._traced_number(field, wire, start)
                traced += _as_varint(tag) + content
        return traced

    def _traced_content(self, field: Any, position: int, end: int) -> bytes:
        if field and field.type == FieldDescriptor.TYPE_MESSAGE:
            return self._traced_message(field.message_type, position, end)
        if not field or (wire := _wire_type(field)) is None:
            return self._data[position:end]
        traced = b""
        while position < end:
            content, position = self._traced_number(field, wire, position)
            traced += content
        return traced

    def _traced_number(self, field: Any, wire: int, start: int) -> tuple[bytes, int]:
        """Its bytes in the traced message, and where it ends."""
        if wire not in (_VARINT, _FIXED_32, _FIXED_64):
            raise ValueError("it has a group")
        end = self._varint(start)[1] if wire == _VARINT else start + (4 if wire == _FIXED_32 else 8)
        if not field or _wire_type(field) != wire:
            return self._data[start:end], end
        if wire != _VARINT:
            self.dtypes[start], self._fixed_bits[start:end] = np.dtype(_FIXED[field.type]), 0
            return struct.pack(_FIXED[field.type], FIRST_TRACE + start), end
        self.dtypes[start], self._varint_sizes[start] = np.dtype(_VARINTS[field.type]), end - start
        self._fixed_bits[start:end] = _GOES_ON
        # The decoder refuses a time that is too large, so the bits of a time that would make it so are fixed.
        if field.name == "seconds":
            self._fixed_bits[start + 4 : end][:1] |= _OVER_32_BITS
            self._fixed_bits[start + 5 : end] = 0xFF
        self._fixed_bits[start + 9 : end] = 0xFF
        return _as_varint(FIRST_TRACE + start), end

    def _varint(self, position: int) -> tuple[int, int]:
        """Its value, and where it ends."""
        value = 0
        for index, byte in enumerate(self._data[position : position + 10]):
            value |= (byte & 0x7F) << 7 * index
            if byte < _GOES_ON:
                return value, position + index + 1
        raise ValueError("a varint has no end")


def _wire_type(field: Any) -> int | None:
    """None unless the field's numbers are traced."""
    if field.type in _FIXED:
        return _FIXED_32 if struct.calcsize(_FIXED[field.type]) == 4 else _FIXED_64
    return _VARINT if field.type in _VARINTS else None


def _as_varint(value: int) -> bytes:
    return bytes([value]) if value < _GOES_ON else bytes([value & 0x7F | _GOES_ON]) + _as_varint(value >> 7)
