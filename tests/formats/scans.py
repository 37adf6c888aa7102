"""Synthetic files of scanners whose scans Bio-Formats and OpenSlide lay out differently.

Each takes its scans as (pixels, x, y), at 0.5 µm per pixel unless told otherwise.
"""

import struct

import numpy as np
import tifffile

TILED = {"tile": (128, 128), "compression": "zlib"}
HALF_MICRON = {"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}


def scan(width=640, height=512, left=100):
    """Glass with one mark, of 200 × 100 px at (`left`, 100)."""
    pixels = np.full((height, width, 3), 240, np.uint8)
    pixels[100:200, left : left + 200] = (160, 40, 90)
    return pixels


def write_scn(path, *scans):
    """A Leica slide of 2,000 × 2,000 px, with its macro first."""

    def image(ifd, pixels, x, y, nm):
        height, width = pixels.shape[:2]
        size = f'sizeX="{width}" sizeY="{height}"'
        return (
            f'<image name="image {ifd}"><creationDate>2020-01-01T00:00:00Z</creationDate>'
            f'<device model="SCN400" version="1"/>'
            f'<pixels {size}><dimension {size} r="0" ifd="{ifd}"/></pixels>'
            f'<view sizeX="{width * nm}" sizeY="{height * nm}" offsetX="{x * nm}" '
            f'offsetY="{y * nm}" spacingZ="0"/><scanSettings>'
            f"<objectiveSettings><objective>{10_000 // nm}</objective></objectiveSettings>"
            "<illuminationSettings><numericalAperture>0.4</numericalAperture>"
            "<illuminationSource>brightfield</illuminationSource></illuminationSettings>"
            "</scanSettings></image>"
        )

    macro = np.full((200, 200, 3), 200, np.uint8)
    images = [image(0, macro, 0, 0, 5000), *(image(n, *s, 500) for n, s in enumerate(scans, 1))]
    description = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection name="c" sizeX="1000000" sizeY="1000000">{"".join(images)}</collection></scn>'
    )
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        tiff.write(macro, description=description, metadata=None, **TILED)
        for pixels, _, _ in scans:
            tiff.write(pixels, metadata=None, **HALF_MICRON, **TILED)
    return path


def write_czi(path, *scans, mpp=0.5):
    """A Zeiss slide with one uncompressed tile for each scene, of 8 or 16 bits."""

    def segment(name, data):
        return struct.pack("<16sqq", name, len(data), len(data)) + data

    body, entries, is_deep = b"", [], scans[0][0].itemsize == 2
    for scene, (pixels, x, y) in enumerate(scans):
        height, width = pixels.shape[:2]
        axes = [(b"X", x, width), (b"Y", y, height), (b"C", 0, 1), (b"S", scene, 1), (b"M", 0, 1)]
        entry = struct.pack("<2siqii6xi", b"DV", 3 + is_deep, 544 + len(body), 0, 0, len(axes))
        entry += b"".join(struct.pack("<4siifi", a, at, size, 0, size) for a, at, size in axes)
        entries.append(entry)
        header = (struct.pack("<iiq", 0, 0, pixels.nbytes) + entry).ljust(256, b"\0")
        body += segment(b"ZISRAWSUBBLOCK", header + pixels[..., ::-1].tobytes())
    width, height = np.max([(x + p.shape[1], y + p.shape[0]) for p, x, y in scans], axis=0)
    scaling = "".join(f'<Distance Id="{axis}"><Value>{mpp}e-6</Value></Distance>' for axis in "XY")
    xml = (
        f"<ImageDocument><Metadata><Information><Image><SizeX>{width}</SizeX><SizeY>{height}"
        f"</SizeY><SizeS>{len(scans)}</SizeS><PixelType>Bgr{48 if is_deep else 24}</PixelType>"
        f"</Image></Information><Scaling><Items>{scaling}</Items></Scaling></Metadata></ImageDocument>"
    ).encode()
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(scans)) + b"".join(entries))
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml)
    parts = [body, directory, metadata, segment(b"ZISRAWATTDIR", bytes(256))]
    starts = 544 + np.cumsum([len(part) for part in parts])
    header = struct.pack("<i48xqq4xq", 1, *starts[:3])
    path.write_bytes(segment(b"ZISRAWFILE", header.ljust(512, b"\0")) + b"".join(parts))
    return path
