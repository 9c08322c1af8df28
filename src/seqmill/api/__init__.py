"""Entry points that join a spec to the reader: loading, reading by name, and evaluation."""
