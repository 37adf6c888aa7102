"""Java's serialisation streams, read and written as plain data. No class is ever looked up or run.

The grammar is chapter 6 of the Java Object Serialization Specification. A project can hold a
million objects of twenty items each, so the reader is written for few calls per item.
"""

import struct
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from struct import Struct
from typing import Any, BinaryIO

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
_CUT_SHORT = "it ends early"
_short, _int, _long = (Struct(code).unpack_from for code in (">H", ">I", ">Q"))
_TAG_AND_INT = Struct(">BI").pack


def decode_text(raw: bytes) -> str:
    """Java's UTF-8 spells zero in two bytes, and an emoji as its two UTF-16 halves."""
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


class JavaClass:
    """A class description, and the steps that read one instance of it."""

    __slots__ = ("convert", "item_size", "name", "steps")

    def __init__(self, name: str, convert: Converter | None) -> None:
        self.name = name
        self.convert = convert
        self.item_size = Struct(">" + PRIMITIVES.get(name[1:], "")).size
        # For each class from the top: primitive fields, object fields, and whether items follow.
        self.steps: list[tuple[Struct, tuple[str, ...], tuple[str, ...], bool]] = []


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
    position = len(MAGIC)
    size = len(data)
    handles: list[Any] = []
    remember = handles.append

    def take(length: int) -> bytes:
        nonlocal position
        start, position = position, position + length
        if position > size:
            raise Malformed(_CUT_SHORT)
        return data[start:position]

    def read_text() -> str:
        return decode_text(take(_short(take(2))[0]))

    def item() -> Any:
        nonlocal position
        at = position
        tag = data[at]
        if tag == 0x71:  # a reference; the tags are literals here because that is faster
            position = at + 5
            if 0 <= (slot := _int(data, at + 1)[0] - 0x7E0000) < len(handles):
                return handles[slot]
            raise Malformed(f"byte {at} refers to nothing")
        position = at + 1
        if tag == 0x70:
            return None
        if tag == 0x73 or tag == 0x75:
            description = typed(item(), JavaClass)
            slot = len(handles)
            remember(None)
            if tag == 0x75:
                length = _int(take(4))[0]
                if description.item_size:
                    value: Any = take(length * description.item_size)
                elif length > size - position:
                    raise Malformed(_CUT_SHORT)
                else:
                    value = []
                    for _ in range(length):
                        value.append(item())
            else:
                fields: dict[str, Any] = {}
                items: list[Any] = []
                for primitives, primitive_names, object_names, has_items in description.steps:
                    if primitive_names:
                        values = primitives.unpack(take(primitives.size))
                        fields.update(zip(primitive_names, values))  # noqa: B905 (faster)
                    for name in object_names:
                        fields[name] = item()
                    if has_items:
                        while (tag := data[position]) != 0x78:
                            if tag == 0x70:
                                position += 1
                                items.append(None)
                            else:
                                items.append(item())
                        position += 1
                convert = description.convert
                value = convert(fields, items) if convert else (fields, items)
            handles[slot] = value
            return value
        if tag == 0x74:
            position = at + 3 + (data[at + 1] << 8 | data[at + 2])
            raw = data[at + 3 : position]
            text = raw.decode() if raw.isascii() else decode_text(raw)
            remember(text)
            return text
        if tag == 0x77:
            position = at + 2 + data[at + 1]
            return data[at + 2 : position]
        return rare_item(tag)

    def rare_item(tag: int) -> Any:
        if tag == END:
            return _END
        if tag == LONG_BLOCK:
            return take(_int(take(4))[0])
        if tag == CLASS_DESCRIPTION:
            return class_description()
        if tag == LONG_STRING:
            remember(decode_text(take(_long(take(8))[0])))
            return handles[-1]
        if tag in (CLASS, ENUM):
            value = typed(item(), JavaClass).name
            slot = len(handles)
            remember(value)
            if tag == ENUM:
                handles[slot] = item()
            return handles[slot]
        raise Malformed(f"byte {position - 1} has the unknown tag {tag:#x}")

    def class_description() -> JavaClass:
        name = read_text()
        remember(description := JavaClass(name, converters.get(name)))
        flags = take(9)[8]  # after the serialVersionUID
        codes, primitive_names, object_names = ">", [], []
        for _ in range(_short(take(2))[0]):
            code, field_name = take(1).decode(), read_text()
            if code in "L[":
                item()  # the field's type
                object_names.append(field_name)
            elif code in PRIMITIVES:
                codes += PRIMITIVES[code]
                primitive_names.append(field_name)
            else:
                raise Malformed(f"the field {field_name} has an unknown type")
        while item() is not _END:
            pass
        parent = item()
        externalizable = flags & EXTERNALIZABLE
        has_items = bool(externalizable or flags & WRITES_ITEMS)
        # An Externalizable writes one run of items, however many superclasses it has.
        steps = [] if parent is None or externalizable else list(typed(parent, JavaClass).steps)
        if primitive_names or object_names or has_items:
            steps.append((Struct(codes), tuple(primitive_names), tuple(object_names), has_items))
        if len(steps) > MAX_CLASS_DEPTH:
            raise RecursionError
        description.steps = steps
        return description

    top_level = []
    try:
        while position < size:
            top_level.append(item())
        take(0)
    except (IndexError, struct.error):
        if position < size - 1:  # anywhere but at the end of the data, this is a bug of ours
            raise
        raise Malformed(_CUT_SHORT) from None
    finally:
        handles.clear()  # the functions above refer to each other, which would keep it all alive
    return top_level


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
        self.raw(b"\x70")

    def end(self) -> None:
        """Close the items that an object writes itself."""
        self.raw(b"\x78")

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
