"""Java's serialisation streams, read and written as plain data. No class is ever looked up or run.

The grammar is chapter 6 of the Java Object Serialization Specification.
"""

import struct
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from struct import Struct
from typing import Any, BinaryIO, NamedTuple

from histobridge.errors import Malformed

MAGIC = b"\xac\xed\x00\x05"
FIRST_HANDLE = 0x7E0000

NULL, REFERENCE, CLASS_DESCRIPTION, OBJECT, STRING, ARRAY, CLASS, BLOCK, END = range(0x70, 0x79)
LONG_BLOCK, LONG_STRING, ENUM = 0x7A, 0x7C, 0x7E

WRITES_ITEMS, SERIALIZABLE, EXTERNALIZABLE, BLOCK_MODE, IS_ENUM = 1, 2, 4, 8, 16

PRIMITIVES = {"B": "b", "C": "H", "D": "d", "F": "f", "I": "i", "J": "q", "S": "h", "Z": "?"}
"""Java's type codes and those of `struct`."""

MAX_CLASS_DEPTH = 64

Converter = Callable[[dict[str, Any], list[Any]], Any]
"""Makes an object's value from its fields and from the items that it wrote itself."""

_END = object()
_TAG_AND_INT = Struct(">BI").pack


def decode_text(raw: bytes) -> str:
    """Java's UTF-8 spells zero in two bytes, and an emoji as its two UTF-16 halves."""
    if raw.isascii():
        return raw.decode()
    halves = raw.replace(b"\xc0\x80", b"\0").decode("utf-8", "surrogatepass")
    return halves.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def encode_text(text: str) -> bytes:
    if not text.isascii():
        text = "".join(map(chr, memoryview(text.encode("utf-16", "surrogatepass")).cast("H")[1:]))
    return text.encode("utf-8", "surrogatepass").replace(b"\0", b"\xc0\x80")


def short_text(text: str) -> bytes:
    """Text after its length, as Java's writeUTF has it."""
    data = encode_text(text)
    return len(data).to_bytes(2) + data


class _Step(NamedTuple):
    """What one class of an object's ancestry stores, in this order."""

    primitives: Struct
    primitive_names: list[str]
    object_names: list[str]
    has_items: bool


@dataclass
class _JavaClass:
    name: str
    steps: list[_Step] = field(default_factory=list)
    """From the topmost class down."""


def typed(value: Any, *kinds: type) -> Any:
    """A value from a stream, which can hold anything anywhere, if it has one of these types."""
    if type(value) not in kinds:
        raise Malformed("a value is missing or has the wrong type")
    return value


def read_stream(data: bytes, converters: Mapping[str, Converter]) -> list[Any]:
    """The stream's top-level items.

    An object becomes what the converter for its class name returns, or else the pair (fields,
    items). Block data and arrays of primitives are big-endian bytes, other arrays are lists, and
    an enum constant is its name. A reference to an object that is still being read is None.
    """
    if not data.startswith(MAGIC):
        raise Malformed("it is not a Java stream")
    reader, items = _Reader(data, converters), []
    while reader.position < len(data):
        items.append(reader.item())
    return items


class _Reader:
    def __init__(self, data: bytes, converters: Mapping[str, Converter]) -> None:
        self.data, self.converters, self.position = data, converters, len(MAGIC)
        self.handles: list[Any] = []

    def take(self, length: int) -> bytes:
        start, self.position = self.position, self.position + length
        if self.position > len(self.data):
            raise Malformed("it ends early")
        return self.data[start : self.position]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def text(self, length_size: int = 2) -> str:
        return decode_text(self.take(self.number(length_size)))

    def item(self) -> Any:
        tag = self.take(1)[0]
        if tag == REFERENCE:
            if 0 <= (slot := self.number(4) - FIRST_HANDLE) < len(self.handles):
                return self.handles[slot]
            raise Malformed(f"byte {self.position - 5} refers to nothing")
        if tag in (NULL, END):
            return None if tag == NULL else _END
        if tag in (OBJECT, ARRAY, ENUM, CLASS):
            description, slot = typed(self.item(), _JavaClass), len(self.handles)
            self.handles.append(None)
            self.handles[slot] = self.instance(tag, description)
            return self.handles[slot]
        if tag in (STRING, LONG_STRING):
            self.handles.append(self.text(2 if tag == STRING else 8))
            return self.handles[-1]
        if tag in (BLOCK, LONG_BLOCK):
            return self.take(self.number(1 if tag == BLOCK else 4))
        if tag == CLASS_DESCRIPTION:
            return self.class_description()
        raise Malformed(f"byte {self.position - 1} has the unknown tag {tag:#x}")

    def items_to_end(self) -> list[Any]:
        return list(iter(self.item, _END))

    def instance(self, tag: int, description: _JavaClass) -> Any:
        if tag in (ENUM, CLASS):
            return self.item() if tag == ENUM else description.name
        if tag == ARRAY:
            length, code = self.number(4), PRIMITIVES.get(description.name[1:])
            if code:
                return self.take(length * struct.calcsize(f">{code}"))
            return [self.item() for _ in range(length)]
        fields: dict[str, Any] = {}
        items = []
        for primitives, primitive_names, object_names, has_items in description.steps:
            values = primitives.unpack(self.take(primitives.size))
            fields.update(zip(primitive_names, values, strict=True))
            for name in object_names:
                fields[name] = self.item()
            if has_items:
                items += self.items_to_end()
        convert = self.converters.get(description.name)
        return convert(fields, items) if convert else (fields, items)

    def class_description(self) -> _JavaClass:
        self.handles.append(description := _JavaClass(self.text()))
        flags = self.take(9)[8]  # after the serialVersionUID
        codes, primitive_names, object_names = ">", [], []
        for _ in range(self.number(2)):
            code, name = self.take(1).decode(), self.text()
            if code in "L[":
                self.item()  # the field's type
                object_names.append(name)
            elif code in PRIMITIVES:
                codes += PRIMITIVES[code]
                primitive_names.append(name)
            else:
                raise Malformed(f"the field {name} has an unknown type")
        self.items_to_end()  # the class's annotations
        parent = self.item()
        # An Externalizable writes one run of items, however many superclasses it has.
        steps = [] if parent is None or flags & EXTERNALIZABLE else typed(parent, _JavaClass).steps
        if len(steps) >= MAX_CLASS_DEPTH:
            raise RecursionError
        has_items = bool(flags & (EXTERNALIZABLE | WRITES_ITEMS))
        description.steps = [*steps, _Step(Struct(codes), primitive_names, object_names, has_items)]
        return description


@dataclass(frozen=True, eq=False)
class Schema:
    """What a stream says about a class. Fields go as Java lists them: primitives, then objects."""

    name: str
    fields: tuple[tuple[str, str], ...] = ()
    parent: "Schema | None" = None
    flags: int = SERIALIZABLE
    version: int = 1


_NUMBER = Schema("java.lang.Number", version=-8742448824652078965)
_INTEGER = Schema("java.lang.Integer", (("I", "value"),), _NUMBER, version=1360826667806852920)
_BOOLEAN = Schema("java.lang.Boolean", (("Z", "value"),), version=-3665804199014368530)
_ARRAY_LIST = Schema(
    "java.util.ArrayList",
    (("I", "size"),),
    flags=SERIALIZABLE | WRITES_ITEMS,
    version=8683452581122892189,
)
_ENUM = Schema("java.lang.Enum", flags=SERIALIZABLE | IS_ENUM, version=0)
OBJECTS = Schema("[Ljava.lang.Object;", version=-8012369246846506644)
FLOATS = Schema("[F", version=836686056779680834)
BYTES = Schema("[B", version=-5984413125824719648)


class JavaWriter:
    """Each method writes one item, or its beginning."""

    def __init__(self, file: BinaryIO) -> None:
        self.raw = file.write
        self._next_handle = FIRST_HANDLE
        self._references: dict[Hashable, bytes] = {}
        self.raw(MAGIC)

    def null(self) -> None:
        self.raw(bytes([NULL]))

    def end(self) -> None:
        """Close the items that an object writes itself."""
        self.raw(bytes([END]))

    def block(self, data: bytes) -> None:
        self.raw(bytes([BLOCK, len(data)]) + data)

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
            data = encode_text(text)
            layout, tag = (">BH", STRING) if len(data) < 65536 else (">BQ", LONG_STRING)
            self.raw(struct.pack(layout, tag, len(data)) + data)
            self._assign_handle(text if shared else None)

    def begin(self, schema: Schema, primitives: bytes = b"", key: Hashable = None) -> None:
        """Start an object. Its other fields and its own items follow."""
        self._start(OBJECT, schema, key)
        self.raw(primitives)

    def array(self, schema: Schema, length: int, data: bytes = b"") -> None:
        """An array of primitives with its `data`, or the start of an array of objects."""
        self._start(ARRAY, schema, None)
        self.raw(length.to_bytes(4) + data)

    def integer(self, value: int) -> None:
        self._boxed(_INTEGER, value.to_bytes(4, signed=True))

    def boolean(self, value: bool) -> None:
        self._boxed(_BOOLEAN, bytes([value]))

    def constant(self, enum_name: str, name: str) -> None:
        self._start(ENUM, Schema(enum_name, (), _ENUM, _ENUM.flags, 0), None)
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
            self._references[key] = _TAG_AND_INT(REFERENCE, self._next_handle)
        self._next_handle += 1

    def _describe(self, schema: Schema | None) -> None:
        if schema is None:
            self.null()
        elif not self.repeated(schema):
            self.raw(bytes([CLASS_DESCRIPTION]) + short_text(schema.name))
            self.raw(struct.pack(">qBH", schema.version, schema.flags, len(schema.fields)))
            self._assign_handle(schema)
            for signature, name in schema.fields:
                self.raw(signature[0].encode() + short_text(name))
                if len(signature) > 1:
                    self.text(signature, shared=True)
            self.end()
            self._describe(schema.parent)
