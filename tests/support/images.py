"""Small images of each type."""

import struct
import zlib


def png(width=2, height=3, padding=b""):
    """A real one, in black. `padding` goes in a chunk that decoders pass over."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, rows = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0), bytes((width + 1) * height)
    chunks = [(b"IHDR", header), (b"paDd", padding), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*each) for each in chunks)
