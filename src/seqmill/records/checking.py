"""Checks the framing of TFRecords, which a checksum of the file around them cannot vouch for."""

import struct

import google_crc32c

from seqmill.records.encoding import FOOTER_BYTES, HEADER_BYTES, masked

_HEADER, _FOOTER = struct.Struct("<QI"), struct.Struct("<I")


def whole_records(data: bytes) -> list[int]:
    """Where each record starts, and where the last ends. Stops before one that is damaged."""
    offsets, at = [0], 0
    sound_headers: set[tuple[int, int]] = set()
    while at + HEADER_BYTES <= len(data):
        size, checksum = header = _HEADER.unpack_from(data, at)
        if header not in sound_headers and checksum != masked(
            google_crc32c.value(data[at : at + 8])
        ):
            break
        sound_headers.add(header)
        start, stop = at + HEADER_BYTES, at + HEADER_BYTES + size
        found = _FOOTER.pack(masked(google_crc32c.value(data[start:stop])))
        if data[stop : stop + FOOTER_BYTES] != found:
            break
        offsets.append(at := stop + FOOTER_BYTES)
    return offsets
