"""Wrote the files in 0.1.0/, at commit 7ef54a5: `python -m tests.released.write_0_1_0`."""

import itertools
import json
import random
import string

import seqmill
from seqmill import pipelines
from tests.released import reads
from tests.released.reads import FROZEN

FIRST_BATCHES, NEXT_BATCHES, EARLY_STEP = 4, 3, 2
FIT, IN_ORDER = {"packing": "fit"}, {"packing": "in_order"}


def read(name, num_epochs, converter=None, lengths=None):
    return {
        "name": name,
        "sequence_length": lengths or {"inputs": 128, "targets": 64},
        "shuffle": True,
        "seed": 7,
        "num_epochs": num_epochs,
        "batch_size": 8,
        "converter": converter,
    }


# A window holds several epochs of these tasks, unless its rows are wide and unpacked.
WIDE = {"inputs": 4096, "targets": 4096}
READS = {
    "plain-task": read("pairs", 64),
    "plain-mixture": read("supervised", 64),
    "padded-task-one-epoch": read("pairs", 1, {"pack": False}, WIDE),
    "fit-task": read("pairs", 64, FIT),
    "fit-mixture": read("supervised", 64, FIT),
    "in-order-task": read("pairs", 64, IN_ORDER),
    "in-order-mixture": read("supervised", 64, IN_ORDER),
    "spans-task": read("documents", 1200),
    "spans-mixture": read("with_spans", 64),
    "spans-fit-mixture-endless": read("with_spans", None, FIT),
    "concatenated-task": read("stream", 2400, lengths={"targets": 128}),
}


def write_lines(path, lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def write_json(name, value):
    write_lines(FROZEN / name, [json.dumps(value, indent=1)])


def write_inputs():
    rng, data = random.Random(0), FROZEN / "built_in/data"

    def words(least, most):
        return " ".join(rng.choices(string.ascii_lowercase, k=rng.randint(least, most)))

    for name, count in {"pairs": 1300, "few": 100}.items():
        lines = (f"{name[0]}{n} {words(5, 75)}\t{words(2, 38)}" for n in range(count))
        write_lines(data / f"{name}.tsv", lines)
    for name, count in {"documents": 4000, "stream": 2000}.items():
        edges = [0, *sorted(rng.sample(range(1, count), 11)), count]
        documents = itertools.starmap(range, itertools.pairwise(edges))
        lines = (" ".join(f"{name[0]}{n}" for n in each) for each in documents)
        write_lines(data / f"{name}.txt", lines)
    write_lines(FROZEN / "user_code/data/lines.txt", ["GATTACA", "ACGT", "TTGCA"])


def is_late(state, settings):
    """Past the first window of rows and, given several epochs, the first window of each task."""
    mark = state["progress"][0]
    if settings["num_epochs"] == 1:
        return mark["drawn"] > 0
    return all(window > 0 for window, *_ in mark["cursors"])


def record_host(settings, host, hosts):
    """The first batches, the saved states, and the markers of the whole read if it ends."""
    batches, states, steps = [], [], {"early": EARLY_STEP}
    with reads.open_read(settings, host, hosts) as iterator:
        for batch in iterator:
            batches.append(batch)
            states.append(iterator.get_state())
            if "late" not in steps and is_late(states[-1], settings):
                steps["late"] = len(batches) + 2
            if "late" in steps and len(batches) == steps["late"] + NEXT_BATCHES:
                break
        else:
            raise AssertionError(f"too short a read: {settings}")
        total = reads.count_markers([*batches, *iterator]) if settings["num_epochs"] else 0
    saved = {
        when: {
            "batches_taken": step,
            "state": states[step - 1],
            "delivered": reads.pack_counts(reads.count_markers(batches[:step])),
            "next_batches": reads.next_digests(batches[step:], NEXT_BATCHES),
        }
        for when, step in steps.items()
    }
    return reads.next_digests(batches, FIRST_BATCHES), saved, total


def write_reads():
    first_batches = {}
    for (name, settings), hosts in itertools.product(READS.items(), (1, 3)):
        case = f"{name}-{hosts}"
        records = [record_host(settings, host, hosts) for host in range(hosts)]
        firsts, saved, totals = zip(*records, strict=True)
        if settings["num_epochs"]:
            assert set(sum(totals).tolist()) == {0, settings["num_epochs"]}, case
        first_batches[case] = {"settings": settings, "hosts": firsts}
        by_step = {when: [each[when] for each in saved] for when in ("early", "late")}
        write_json(f"states/{case}.json", {"settings": settings, **by_step})
    write_json("first_batches.json", first_batches)


def main():
    if any(FROZEN.glob("*/cache")):
        raise SystemExit("The files of 0.1.0 exist, and are never rewritten.")
    write_inputs()
    for project in (FROZEN / "built_in", FROZEN / "user_code"):
        pipelines.build(project / "spec.py", project / "cache", workers=1)
    write_json("shard_hashes.json", reads.shard_hashes(FROZEN / "built_in/cache"))
    spec = seqmill.load_spec(FROZEN / "user_code/spec.py")
    cache = seqmill.open_cache(FROZEN / "user_code/cache", spec)
    write_json("user_code/examples.json", {t: reads.examples_of(cache, t) for t in spec.tasks})
    write_reads()


if __name__ == "__main__":
    main()
