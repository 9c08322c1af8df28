"""The options of the commands that only look: `show`, `preview` and `report`."""

import re
from typing import Annotated

import typer

from seqmill.errors import SpecError
from seqmill.reading.too_long import TooLong

_MULTIPLES = {"": 1, "K": 10**3, "M": 10**6, "B": 10**9, "T": 10**12}

NameArgument = Annotated[
    str | None, typer.Argument(metavar="[NAME]", help="A task or mixture. By default, all.")
]
SpecOption = Annotated[
    str | None,
    typer.Option(
        "--spec",
        metavar="SPEC",
        help="Supplies your own rate functions and steps, and shows which tasks have changed.",
    ),
]
SplitOption = Annotated[
    str | None,
    typer.Option("--split", metavar="SPLIT", help="Only this split. Mixtures default to train."),
]
LengthsOption = Annotated[
    str | None,
    typer.Option(
        "--lengths", metavar="FEATURE=N,...", help="Show what reading at these lengths would do."
    ),
]
TooLongOption = Annotated[
    TooLong | None,
    typer.Option("--too-long", help="What the reader does to longer examples. By default, trim."),
]
LanguageModelOption = Annotated[
    bool,
    typer.Option("--language-model", help="As read by a converter that splits long documents."),
]
BudgetOption = Annotated[
    str | None,
    typer.Option(
        "--budget",
        metavar="TOKENS",
        help="Show the epochs of each task in a run of so many tokens, such as 34B or 5e8.",
    ),
]
SamplesOption = Annotated[
    int, typer.Option("--samples", metavar="N", min=0, help="Decode N examples of each split.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print everything as JSON.")]


def parse_lengths(text: str | None) -> dict[str, int]:
    lengths = {}
    for part in text.split(",") if text is not None else ():
        found = re.fullmatch(r"\s*([^=\s]+)\s*=\s*([1-9][0-9]{0,8})\s*", part)
        if not found or found[1] in lengths:
            raise SpecError(
                f"--lengths {text!r} is not understood. Give each feature once, with a length "
                "of 1 or more: inputs=512,targets=114."
            )
        lengths[found[1]] = int(found[2])
    return lengths


def parse_budget(text: str | None) -> int | None:
    if text is None:
        return None
    found = re.fullmatch(
        r"(\d{1,20}(?:\.\d+)?(?:E\+?\d\d?)?)([KMBT]?)", text.upper().replace("_", "")
    )
    if not found or not (budget := round(float(found[1]) * _MULTIPLES[found[2]])):
        raise SpecError(f"--budget {text!r} is not a number of tokens. Write 500000, 5e8 or 34B.")
    return budget
