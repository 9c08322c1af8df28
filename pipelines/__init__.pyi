# The public names. Type checkers read this file, and so does `__init__.py`.

from .analysis import analyze as analyze
from .building import BuildObserver as BuildObserver
from .building import BuildResult as BuildResult
from .building import TasksFailed as TasksFailed
from .building import build as build
from .deduplication import deduplicate as deduplicate
from .full_pass import PassResult as PassResult
from .overlap import measure_overlap as measure_overlap
from .verifying import verify as verify
from .vocabulary import train_vocabularies as train_vocabularies
