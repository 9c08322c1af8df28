"""Tasks, mixtures and their rates, declared in YAML or Python."""
