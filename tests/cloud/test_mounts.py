import os

import pytest

from seqmill import storage
from seqmill.storage import listing


@pytest.mark.parametrize(("kind", "has_inode"), [("fuse.gcsfuse", False), ("ext4", True)])
def test_a_stamp_leaves_out_an_inode_that_other_machines_do_not_share(
    tmp_path, monkeypatch, request, kind, has_inode
):
    mounts = tmp_path / "mountinfo"
    device = f"{os.major(tmp_path.stat().st_dev)}:{os.minor(tmp_path.stat().st_dev)}"
    mounts.write_text(f"36 25 {device} / /mnt/my\\040data rw,nosuid shared:1 - {kind} bucket rw\n")
    monkeypatch.setattr(listing, "_MOUNTS", mounts)
    listing._is_fuse.cache_clear()
    request.addfinalizer(listing._is_fuse.cache_clear)
    assert storage.stat(str(mounts)).stamp.endswith(f"/{mounts.stat().st_ino}") == has_inode
