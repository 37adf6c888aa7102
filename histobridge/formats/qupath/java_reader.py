"""Reading a Java serialisation stream as plain data. No class is ever looked up or run.

The grammar is chapter 6 of the Java Object Serialization Specification. A project can hold a
million objects of twenty items each, so this is written for few calls per item.
"""

from collections.abc import Callable, Mapping
from struct import Struct
from typing import Any

from histobridge.formats.qupath import java_grammar as java

MAX_CLASS_DEPTH = 64

Converter = Callable[[dict[str, Any], list[Any]], Any]
"""Makes an object's value from its fields and from the items that it wrote itself."""

Shortcut = Callable[[bytes, int, list[Any]], tuple[Any, int] | None]
"""Gives an object's value and end from its first byte, and adds its inner items' handles."""

_END = object()
_short, _int, _long = (Struct(code).unpack_from for code in (">H", ">I", ">Q"))


class JavaClass:
    """A class description, and the steps that read one instance of it."""

    __slots__ = ("convert", "item_size", "name", "shortcut", "steps")

    def __init__(self, name: str, convert: Converter | None, shortcut: Shortcut | None) -> None:
        self.shortcut = shortcut
        self.name = name
        self.convert = convert
        self.item_size = Struct(">" + java.PRIMITIVES.get(name[1:], "")).size
        # For each class from the top: primitive fields, object fields, and whether items follow.
        self.steps: list[tuple[Struct, tuple[str, ...], tuple[str, ...], bool]] = []


def read_stream(
    data: bytes, converters: Mapping[str, Converter], shortcuts: Mapping[str, Shortcut]
) -> list[Any]:
    """The stream's top-level items.

    An object becomes what the converter for its class name returns, or else the pair (fields,
    items). Block data and arrays of primitives are big-endian bytes, other arrays are lists, and
    an enum constant is its name. A reference to an object that is still being read is None.
    """
    if not data.startswith(java.MAGIC):
        raise ValueError("it is not a Java stream")
    position = len(java.MAGIC)
    size = len(data)
    handles: list[Any] = []
    remember = handles.append

    def take(length: int) -> bytes:
        nonlocal position
        start, position = position, position + length
        if position > size:
            raise IndexError
        return data[start:position]

    def short_text() -> str:
        return java.decode_text(take(_short(take(2))[0]))

    def item() -> Any:
        nonlocal position
        at = position
        tag = data[at]
        if tag == 0x71:  # a reference; the tags are literals here because that is faster
            position = at + 5
            return handles[_int(data, at + 1)[0] - 0x7E0000]
        position = at + 1
        if tag == 0x70:
            return None
        if tag == 0x73 or tag == 0x75:
            if data[at + 1] == 0x71:
                position = at + 6
                description = handles[_int(data, at + 2)[0] - 0x7E0000]
            else:
                description = item()
            slot = len(handles)
            remember(None)
            if tag == 0x75:
                length = _int(data, position)[0]
                start = position = position + 4
                if description.item_size:
                    position = start + length * description.item_size
                    value: Any = data[start:position]
                elif length > size - start:
                    raise IndexError
                else:
                    value = []
                    for _ in range(length):
                        value.append(item())
            elif description.shortcut and (found := description.shortcut(data, position, handles)):
                value, position = found
            else:
                fields: dict[str, Any] = {}
                items: list[Any] = []
                for primitives, primitive_names, object_names, has_items in description.steps:
                    if primitive_names:
                        fields.update(zip(primitive_names, primitives.unpack_from(data, position)))  # noqa: B905
                        position += primitives.size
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
            text = raw.decode() if raw.isascii() else java.decode_text(raw)
            remember(text)
            return text
        if tag == 0x77:
            position = at + 2 + data[at + 1]
            return data[at + 2 : position]
        return rare_item(tag)

    def rare_item(tag: int) -> Any:
        if tag == java.END:
            return _END
        if tag == java.LONG_BLOCK:
            return take(_int(take(4))[0])
        if tag == java.CLASS_DESCRIPTION:
            return class_description()
        if tag == java.LONG_STRING:
            remember(java.decode_text(take(_long(take(8))[0])))
            return handles[-1]
        if tag in (java.CLASS, java.ENUM):
            value = item().name
            slot = len(handles)
            remember(value)
            if tag == java.ENUM:
                handles[slot] = item()
            return handles[slot]
        raise ValueError(f"byte {position - 1} has the unknown tag {tag:#x}")

    def class_description() -> JavaClass:
        name = short_text()
        remember(description := JavaClass(name, converters.get(name), shortcuts.get(name)))
        flags = take(9)[8]  # after the serialVersionUID
        codes, primitive_names, object_names = ">", [], []
        for _ in range(_short(take(2))[0]):
            code, field_name = take(1).decode(), short_text()
            if code in "L[":
                item()  # the field's type
                object_names.append(field_name)
            else:
                codes += java.PRIMITIVES[code]
                primitive_names.append(field_name)
        while item() is not _END:
            pass
        parent = item()
        externalizable = flags & java.EXTERNALIZABLE
        has_items = bool(externalizable or flags & java.WRITES_ITEMS)
        # An Externalizable writes one run of items, however many superclasses it has.
        steps = [] if parent is None or externalizable else list(parent.steps)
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
    except IndexError:
        cause = "it ends early" if position >= size - 8 else f"byte {position} makes no sense"
        raise ValueError(cause) from None
    finally:
        handles.clear()  # the functions above refer to each other, which would keep it all alive
    return top_level
