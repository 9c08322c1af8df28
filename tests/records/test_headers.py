import numpy as np

from seqmill.records import headers


def test_each_size_gets_its_header_whatever_is_kept_or_forgotten(monkeypatch):
    monkeypatch.setattr(headers, "_SIZES_KEPT", 100)
    monkeypatch.setattr(headers, "_MOST_KEPT", 50)
    table, rng = headers.Headers(b"%d".__mod__), np.random.default_rng(0)
    for count in [*range(20)] * 10:
        sizes = rng.integers(-1, 102, count)
        assert table.of(sizes).to_pylist() == [b"%d" % size for size in sizes]
