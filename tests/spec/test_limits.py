import pytest

import seqmill
from seqmill.api.loading import load_spec
from tests.small_tasks import write_lines

TASK = """\
vocabularies: {bytes: {type: bytes}}
tasks:
  m0: &task {source: {type: text, splits: {train: a.txt}}, output_features: {text: bytes}}
  copy: {<<: *task, shuffle: false}
"""


def aliases(levels, copies):
    rest = (f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * copies)}]" for n in range(levels))
    return ["a0: &a0 [x]", *rest]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (aliases(12, 9), "line 8: .* more than 2,000,000 values"),
        (aliases(2000, 1), "nested over 100 deep"),
        (["[" * 200 + "]" * 200], "nested over 100 deep"),
        (["a: &a [*a]"], r"\*a stands inside its own anchor"),
    ],
)
def test_yaml_without_bounds_is_refused(tmp_path, lines, message):
    with pytest.raises(seqmill.SpecError, match=message):
        load_spec(write_lines(tmp_path / "spec.yaml", lines))


@pytest.mark.parametrize("order", [1, -1])
def test_mixtures_nest_up_to_the_limit(tmp_path, order):
    def nested(levels):
        lines = [f"  m{n + 1}: {{tasks: [m{n}]}}" for n in range(levels)][::order]
        return load_spec(write_lines(tmp_path / "spec.yaml", [TASK, "mixtures:", *lines]))

    assert [task.name for task in nested(50).tasks_of("m50")] == ["m0"]
    for levels in (51, 2000):
        with pytest.raises(seqmill.SpecError, match="nests mixtures over 50 deep"):
            nested(levels)
