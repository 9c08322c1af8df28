"""The Flex Template's entry point: submits one seqmill job and returns without waiting.

The launcher passes the parameters of metadata.json, and Beam's own options beside them.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import Any

from seqmill import pipelines
from seqmill.errors import SeqmillError, SpecError
from seqmill.pipelines.runners import Runner

JOBS = ("analyze", "vocabulary", "deduplicate", "build", "verify")


def parser() -> argparse.ArgumentParser:
    # Without allow_abbrev, Beam's options would be matched against the beginnings of these.
    options = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    options.add_argument("--job", choices=JOBS, default="build")
    options.add_argument("--spec")
    options.add_argument("--cache", required=True)
    options.add_argument("--only", type=str.split, default=[])
    options.add_argument("--seed", type=lambda text: None if text == "keep" else int(text))
    options.add_argument("--force", choices=("true", "false"), default="false")
    return options


def launch(argv: Sequence[str]) -> None:
    args, beam_args = parser().parse_known_args(argv)
    if image := os.environ.get("SEQMILL_IMAGE"):  # first, so that a parameter can override it
        beam_args = [f"--sdk_container_image={image}", "--sdk_location=container", *beam_args]
    runner = Runner(beam_args)
    if not runner.flag("--template_location"):
        raise SpecError("this runs in Dataflow's launcher. Elsewhere, use the seqmill command.")
    if not _submit(args, beam_args):
        runner.run(_nothing_to_do, 0)  # a launch that leaves no job counts as failed


def _submit(args: argparse.Namespace, beam_args: Sequence[str]) -> bool:
    """Whether there was anything to do."""
    if args.job == "verify":
        pipelines.verify(args.cache, beam_args=beam_args)
        return True
    if not args.spec:
        raise SpecError(f"the {args.job} job needs the parameter `spec`.")
    shared = {"cache": args.cache, "only": args.only, "seed": args.seed, "beam_args": beam_args}
    shared["force"] = args.force == "true"
    if args.job == "build":
        return bool(pipelines.build(args.spec, **shared).submitted)
    full_pass: Any = {
        "analyze": pipelines.analyze,
        "vocabulary": pipelines.train_vocabularies,
        "deduplicate": pipelines.deduplicate,
    }[args.job]
    return bool(full_pass(args.spec, **shared).made)


def _nothing_to_do(pipeline: Any) -> None:
    import apache_beam as beam

    _ = pipeline | "UpToDate" >> beam.Create([None], reshuffle=False)


if __name__ == "__main__":
    try:
        launch(sys.argv[1:])
    except (SeqmillError, OSError) as error:
        sys.exit(f"error: {error}")
