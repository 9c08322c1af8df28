"""A build of t5's 60 tasks with nothing to do, against importing the module alone."""

import subprocess
import sys
from pathlib import Path

from harness import ENVIRONMENT, SEQMILL, arguments, measure, print_table, t5_model

sys.path.append(str(Path(__file__).parents[1]))
from tests.seqio_import.tfds_data import write_t5_project

scratch = arguments(__doc__).scratch
module, _ = write_t5_project(scratch, t5_model())
build = [*SEQMILL, "build", module, "--cache", scratch / "cache", "--workers", "1"]
subprocess.run(build, env=ENVIRONMENT, check=True, capture_output=True)
again, imported = measure(build).cpu, measure([sys.executable, module]).cpu
print_table(
    ["CPU-seconds", "build with nothing to do", "import", "ratio"],
    [["t5.data.mixtures", again, imported, again / imported]],
)
