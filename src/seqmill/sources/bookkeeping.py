"""Recognizes the files that tools leave beside their data."""

import re

_LEFT_BY_TOOLS = re.compile(
    r"""
    _temporary | _SUCCESS | _(committed|started)_.* | _(common_|spark_)?metadata | _delta_log
    | .*\.crc | .*_\$folder\$ | .*\._COPYING_  # Hadoop
    | beam-temp-.* | cache-[0-9a-f]{16}.*\.arrow  # Beam, and the `datasets` library
    | __MACOSX | __pycache__ | Thumbs\.db | desktop\.ini | ~\$.*  # desktops and Office
    | .*~ | .*\.bak | \#.*\#  # editors' copies
    """,
    re.VERBOSE,
)
_ABOUT_THE_DATA = re.compile(
    r"""
    (readme|licen[cs]e|notice|citation)(\.(md|txt|rst|cff|bib))?
    | (dataset_infos?|dataset_dict|state|features)\.json
    | (md5|sha\d+)sums(\.txt)? | .*\.(md5|sha\d+|lock)
    """,
    re.VERBOSE | re.IGNORECASE,
)

UNFINISHED_DOWNLOAD = (".part", ".crdownload", ".gstmp", ".aria2", ".incomplete")


def is_left_by_tools(name: str) -> bool:
    """Whether a relative path is, or lies in, something that a known tool keeps for itself."""
    return any(map(_LEFT_BY_TOOLS.fullmatch, name.split("/")))


def is_bookkeeping(name: str) -> bool:
    """Adds the rule of Hadoop, Spark and Arrow: a name that starts with `_` is not data."""
    return is_left_by_tools(name) or any(
        part.startswith("_") and "=" not in part for part in name.split("/")
    )


def is_about_the_data(name: str) -> bool:
    """Whether the file is a README, a checksum or the like."""
    return bool(_ABOUT_THE_DATA.fullmatch(name.rpartition("/")[2]))
