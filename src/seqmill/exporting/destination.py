"""Puts an export's files in place, and replaces only those that an earlier export wrote.

A hidden receipt beside the files holds a hash of each. A file is ours if it still has that hash.
"""

import uuid
from collections.abc import Callable, Mapping
from typing import BinaryIO

import msgspec
import xxhash

from seqmill import storage
from seqmill.errors import SpecError

Writer = Callable[[BinaryIO], None]

_RECEIPT = ".seqmill-export.json"
_CHUNK_BYTES = 8 << 20


def write_files(
    folder: str, writers: Mapping[str, Writer], is_outdated: Callable[[str], bool] = lambda _: False
) -> None:
    """Writes the files in order, by name. Removes those of earlier exports that are outdated.

    Nothing in the folder changes until every file is written.
    """
    receipt = _read_receipt(folder)
    replaced = [*writers, *(name for name in receipt if name not in writers and is_outdated(name))]
    for name in replaced:
        path = storage.join(folder, name)
        if storage.exists(path) and (name not in receipt or _hash(path) not in receipt[name]):
            raise SpecError(
                f"{path} exists, and is not a file that an export wrote.\n"
                "Move it away, or choose another --out."
            )
    staging = storage.join(folder, f".{uuid.uuid4().hex}{storage.UNFINISHED_SUFFIX}")
    try:
        hashes = {}
        for name, write in writers.items():
            with storage.create(storage.join(staging, name), durable=True) as file:
                write(file)
            hashes[name] = [_hash(storage.join(staging, name))]
        # If the export stops here, the next one knows both the old and the new files as its own.
        both = {name: receipt.get(name, []) + hashes.get(name, []) for name in replaced}
        _record(folder, both)
        for name in reversed(replaced):  # so that old and new files never make a set together
            storage.remove(storage.join(folder, name))
        for name in writers:
            storage.put_in_place(storage.join(staging, name), storage.join(folder, name))
        _record(folder, {name: hashes.get(name, []) for name in replaced})
    finally:
        storage.remove_folder(staging)


def _hash(path: str) -> str:
    content = xxhash.xxh3_128()
    with storage.open_input(path) as file:
        while chunk := file.read(_CHUNK_BYTES):
            content.update(chunk)
    return content.hexdigest()


def _read_receipt(folder: str) -> dict[str, list[str]]:
    path = storage.join(folder, _RECEIPT)
    try:
        return msgspec.json.decode(storage.read(path), type=dict[str, list[str]])
    except FileNotFoundError:
        return {}
    except msgspec.DecodeError:
        raise SpecError(f"{path} is damaged.\nRemove it, or choose another --out.") from None


def _record(folder: str, hashes: dict[str, list[str]]) -> None:
    receipt = {name: each for name, each in (_read_receipt(folder) | hashes).items() if each}
    storage.write(storage.join(folder, _RECEIPT), msgspec.json.encode(receipt), durable=True)
