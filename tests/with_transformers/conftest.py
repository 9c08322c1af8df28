"""These tests need transformers, and so tokenizers 0.23. `make test-all` runs them with both."""

import importlib.util

collect_ignore_glob = [] if importlib.util.find_spec("transformers") else ["*"]
