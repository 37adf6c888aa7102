"""Writing a Java serialisation stream."""

import struct
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from histobridge.formats.qupath import java_grammar as java

_TAG_AND_INT = struct.Struct(">BI").pack


@dataclass(frozen=True, eq=False)
class Schema:
    """What a stream says about a class. Fields go as Java lists them: primitives, then objects."""

    name: str
    fields: tuple[tuple[str, str], ...] = ()
    parent: "Schema | None" = None
    flags: int = java.SERIALIZABLE
    version: int = 1


_NUMBER = Schema("java.lang.Number", version=-8742448824652078965)
_INTEGER = Schema("java.lang.Integer", (("I", "value"),), _NUMBER, version=1360826667806852920)
_BOOLEAN = Schema("java.lang.Boolean", (("Z", "value"),), version=-3665804199014368530)
_ARRAY_LIST = Schema(
    "java.util.ArrayList",
    (("I", "size"),),
    flags=java.SERIALIZABLE | java.WRITES_ITEMS,
    version=8683452581122892189,
)
_ENUM = Schema("java.lang.Enum", flags=java.SERIALIZABLE | java.IS_ENUM, version=0)
OBJECTS = Schema("[Ljava.lang.Object;", version=-8012369246846506644)
FLOATS = Schema("[F", version=836686056779680834)
BYTES = Schema("[B", version=-5984413125824719648)


class JavaWriter:
    """Each method writes one item, or its beginning."""

    def __init__(self, file: BinaryIO) -> None:
        self.raw = file.write
        self._next_handle = java.FIRST_HANDLE
        self._references: dict[Hashable, bytes] = {}
        self.raw(java.MAGIC)

    def null(self) -> None:
        self.raw(b"\x70")

    def end(self) -> None:
        """Close the items that an object writes itself."""
        self.raw(b"\x78")

    def block(self, data: bytes) -> None:
        self.raw(bytes([java.BLOCK, len(data)]) + data)

    def repeated(self, key: Hashable) -> bool:
        """Write a reference if an item was begun with this key, and say whether it was."""
        reference = self._references.get(key)
        if reference:
            self.raw(reference)
        return bool(reference)

    def text(self, text: str | None, *, shared: bool = False) -> None:
        if text is None:
            self.null()
        elif not self.repeated(text):
            data = java.encode_text(text)
            layout, tag = (">BH", java.STRING) if len(data) < 65536 else (">BQ", java.LONG_STRING)
            self.raw(struct.pack(layout, tag, len(data)) + data)
            self._assign_handle(text if shared else None)

    def begin(self, schema: Schema, primitives: bytes = b"", key: Hashable = None) -> None:
        """Start an object. Its other fields and its own items follow."""
        self._start(java.OBJECT, schema, key)
        self.raw(primitives)

    def array(self, schema: Schema, length: int, data: bytes = b"") -> None:
        """An array of primitives with its `data`, or the start of an array of objects."""
        self._start(java.ARRAY, schema, None)
        self.raw(length.to_bytes(4) + data)

    def integer(self, value: int) -> None:
        self._boxed(_INTEGER, value.to_bytes(4, signed=True))

    def boolean(self, value: bool) -> None:
        self._boxed(_BOOLEAN, bytes([value]))

    def constant(self, enum_name: str, name: str) -> None:
        self._start(java.ENUM, Schema(enum_name, (), _ENUM, _ENUM.flags, 0), None)
        self.text(name)

    @contextmanager
    def array_list(self, length: int, key: Hashable = None) -> Iterator[None]:
        self.begin(_ARRAY_LIST, length.to_bytes(4), key)
        self.block(length.to_bytes(4))
        yield
        self.end()

    def _boxed(self, schema: Schema, data: bytes) -> None:
        if not self.repeated(data):
            self.begin(schema, data, data)

    def _start(self, tag: int, schema: Schema, key: Hashable) -> None:
        self.raw(bytes([tag]))
        self._describe(schema)
        self._assign_handle(key)

    def _assign_handle(self, key: Hashable) -> None:
        if key is not None:
            self._references[key] = _TAG_AND_INT(java.REFERENCE, self._next_handle)
        self._next_handle += 1

    def _describe(self, schema: Schema | None) -> None:
        if schema is None:
            self.null()
        elif not self.repeated(schema):
            self.raw(bytes([java.CLASS_DESCRIPTION]) + java.short_text(schema.name))
            self.raw(struct.pack(">qBH", schema.version, schema.flags, len(schema.fields)))
            self._assign_handle(schema)
            for signature, name in schema.fields:
                self.raw(signature[0].encode() + java.short_text(name))
                if len(signature) > 1:
                    self.text(signature, shared=True)
            self.end()
            self._describe(schema.parent)
