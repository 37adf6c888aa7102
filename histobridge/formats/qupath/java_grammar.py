"""The constants and the text encoding of Java's serialisation streams."""

MAGIC = b"\xac\xed\x00\x05"
FIRST_HANDLE = 0x7E0000

NULL, REFERENCE, CLASS_DESCRIPTION, OBJECT, STRING, ARRAY, CLASS, BLOCK, END = range(0x70, 0x79)
LONG_BLOCK, LONG_STRING, ENUM = 0x7A, 0x7C, 0x7E

WRITES_ITEMS, SERIALIZABLE, EXTERNALIZABLE, BLOCK_MODE, IS_ENUM = 1, 2, 4, 8, 16

PRIMITIVES = {"B": "b", "C": "H", "D": "d", "F": "f", "I": "i", "J": "q", "S": "h", "Z": "?"}
"""Java's type codes and those of `struct`."""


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
