"""An upgrade of TensorFlow, seqio or gin should need a look at one module each."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FOLDERS = ("src/seqmill", "transforms", "pipelines", "cli")
USES_THE_LIBRARIES = re.compile(
    r"(import|from|modules\.get\(\") ?(tensorflow|seqio|gin)\b|tensorflow_bridge|seqio_import"
)


def private_parts(source):
    """Imports from `tensorflow.python`, and private attributes that the module does not define."""
    nodes = list(ast.walk(ast.parse(source)))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    own = {"_replace"}  # of a NamedTuple
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    own |= {node.attr for node in attributes if ast.unparse(node.value) in ("self", "cls")}
    found = {node.attr for node in attributes if re.fullmatch("_[^_].*", node.attr)} - own
    return found | set(re.findall(r'tensorflow\.python|(?<=attr)\w*\([^()]*"_[^_]\w*"', source))


def test_each_librarys_private_parts_are_reached_from_one_module():
    sources = {path: path.read_text() for each in FOLDERS for path in (ROOT / each).rglob("*.py")}
    found = {
        f"{path.parent.name}/{path.name}": parts
        for path, source in sources.items()
        if USES_THE_LIBRARIES.search(f"{path.parent.name} {source}")
        and (parts := private_parts(source))
    }
    # Pickling lies in a layer below the bridge, and needs one setting of a `tf.function`.
    outside = {
        name: parts
        for name, parts in found.items()
        if not (name.startswith("user_code/") and parts == {"_autograph"})
    }
    assert outside.keys() == {
        "tensorflow_bridge/internals.py",
        "tensorflow_bridge/gin_bindings.py",
        "seqio_import/internals.py",
    }, found
