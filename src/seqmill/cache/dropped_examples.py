"""The file in a task's folder that shows a few of the duplicates which were dropped from it."""

from msgspec import Struct
from msgspec.structs import replace

DROPPED_EXAMPLES = "dropped.json"


class Excerpt(Struct, frozen=True):
    task: str
    split: str
    place: str  # in words, such as `data/train.tsv line 1207`
    text: str  # shortened


class DroppedExample(Struct, frozen=True):
    reason: str
    dropped: Excerpt
    matched: Excerpt

    def without_text(self) -> "DroppedExample":
        dropped, matched = (replace(each, text="") for each in (self.dropped, self.matched))
        return DroppedExample(self.reason, dropped, matched)
