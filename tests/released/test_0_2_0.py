"""States and mixtures in the forms that release 0.2.0 added. Run as a script, this wrote them."""

import itertools
import json
from pathlib import Path

import pytest

import seqmill
from seqmill.cache.layout import Layout
from seqmill.cache.mixtures import read_mixture, record_mixtures
from tests.released import reads

pytestmark = pytest.mark.filterwarnings("ignore::seqmill.TrimmingWarning")

FROZEN = Path(__file__).with_name("0.2.0")
PHASED = seqmill.Mixture(
    "phased",
    [("pairs", 2), {"name": "few", "rate": 1, "max_epochs": 1.5}, ("documents", 1)],
    shares_of="tokens",
    phases=[{"after_tokens": "20K", "rates": {"documents": 5}}],
)
COMMON = {"sequence_length": {"inputs": 128, "targets": 64}, "batch_size": 8, "converter": None}
READS = {
    "packed": COMMON | {"name": "with_spans", "converter": {"packing": "fit"}},
    "phased": COMMON | {"name": PHASED},
    "joined": COMMON
    | {"name": "stream", "sequence_length": {"targets": 20_000}, "num_epochs": None},
}
HOSTS, LANES, STEPS = 2, 3, 7


@pytest.mark.parametrize("case", READS)
def test_a_saved_state_gives_the_next_batches(case):
    saved = json.loads((FROZEN / "states.json").read_text("utf-8"))[case]
    for host, each in enumerate(saved):
        dataset = reads.dataset_of(READS[case], host, HOSTS)
        with iter(dataset) as batches:
            batches.set_state(each["state"])
            assert reads.next_digests(batches, 2) == each["next_batches"]
        with dataset.continue_from(other["state"] for other in saved) as batches:
            assert reads.next_digests(batches, 2) == each["next_batches"]


def test_a_mixture_with_phases_is_read_back():
    rules = read_mixture(Layout(str(FROZEN)), "phased")
    assert vars(rules).items() <= vars(PHASED).items()


def _saved(settings, host):
    batches = iter(reads.dataset_of(settings | {"lanes": LANES}, host, HOSTS))
    list(itertools.islice(batches, STEPS))
    return {"state": batches.get_state(), "next_batches": reads.next_digests(batches, 2)}


if __name__ == "__main__":
    FROZEN.mkdir()  # fails if the files exist
    record_mixtures(Layout(str(FROZEN)), [PHASED])
    states = {case: [_saved(READS[case], host) for host in range(HOSTS)] for case in READS}
    (FROZEN / "states.json").write_text(json.dumps(states) + "\n", "utf-8")
