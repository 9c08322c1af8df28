"""The `seqmill` command: one module per subcommand.

A command imports what does its work when it runs, so that `show` never loads the builder.
"""
