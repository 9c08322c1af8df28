import dataclasses
import pickle

import pytest

from seqmill.columns.ledger import Ledger
from seqmill.columns.nested import with_paths
from seqmill.errors import DataError, RecordError
from seqmill.sources.base import Split


@dataclasses.dataclass
class Reading:
    rows: list
    places: list
    dropped: dict
    pieces: int = dataclasses.field(compare=False)

    def column(self, name):
        return [row[name] for row in self.rows]


def read_once(source, name, columns, piece_bytes, optional):
    split = Split(name, source.list_files(name), frozenset(optional))
    ledger = Ledger(skip_bad=source.on_bad_record == "skip")
    wanted = None if columns is None else frozenset(columns)
    rows, places, pieces = [], [], []
    try:
        for piece in source.cut(split, piece_bytes):
            pieces += (
                source.scan(split, piece, piece_bytes, wanted) if piece.needs_scan else [piece]
            )
        for piece in pickle.loads(pickle.dumps(pieces)):
            for batch in source.read(split, piece, wanted, ledger):
                if columns is not None:
                    batch = with_paths(batch, columns)
                    batch = batch.with_columns({each: batch.column(each) for each in columns})
                rows += batch.examples()
                places += zip(batch.files.tolist(), batch.offsets.tolist(), strict=True)
        source.check_total(split, len(rows) + ledger.dropped.total())
    except RecordError as error:
        raise DataError(f"{source.locate(split, error.file, error.offset)}: {error}") from None
    return Reading(rows, places, dict(ledger.dropped), len(pieces))


@pytest.fixture(scope="session")
def read():
    """Reads a split whole and in small pieces, which must agree, in their errors too."""

    def read(source, split="train", columns=None, piece_bytes=16, optional=()):
        source = pickle.loads(pickle.dumps(source))
        try:
            whole = read_once(source, split, columns, 1 << 30, optional)
        except DataError as error:
            with pytest.raises(DataError) as in_pieces:
                read_once(source, split, columns, piece_bytes, optional)
            assert str(in_pieces.value) == str(error)
            raise
        in_pieces = read_once(source, split, columns, piece_bytes, optional)
        assert in_pieces == whole
        return in_pieces

    return read


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in the working directory, and gives it as a source's only split."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return {"train": name}

    return write
