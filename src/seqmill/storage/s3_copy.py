"""Copies an object inside S3.

Above 150 MiB, s3fs copies one small part after another. If one fails, it leaves the others behind,
where they are billed but not listed.
"""

import concurrent.futures
import contextlib
from typing import Any

ONE_REQUEST_BYTES = 5 * 10**9  # S3's limit
PART_BYTES = 1 << 30

_PARTS_AT_ONCE = 8


def copy(store: Any, source: str, path: str) -> None:
    origin, target = (
        dict(zip(("Bucket", "Key"), store.split_path(each), strict=False))
        for each in (source, path)
    )
    size = store.size(source)
    if size <= ONE_REQUEST_BYTES:
        store.call_s3("copy_object", CopySource=origin, **target)
        return
    upload = target | {"UploadId": store.call_s3("create_multipart_upload", **target)["UploadId"]}

    def copy_part(start: int) -> dict[str, Any]:
        part = {"PartNumber": start // PART_BYTES + 1}
        span = f"bytes={start}-{min(start + PART_BYTES, size) - 1}"
        answer = store.call_s3(
            "upload_part_copy", CopySource=origin, CopySourceRange=span, **part, **upload
        )
        return part | {"ETag": answer["CopyPartResult"]["ETag"]}

    try:
        with concurrent.futures.ThreadPoolExecutor(_PARTS_AT_ONCE) as pool:
            parts = list(pool.map(copy_part, range(0, size, PART_BYTES)))
        store.call_s3("complete_multipart_upload", MultipartUpload={"Parts": parts}, **upload)
    except BaseException:
        with contextlib.suppress(OSError):  # the first failure is the one to report
            store.call_s3("abort_multipart_upload", **upload)
        raise
