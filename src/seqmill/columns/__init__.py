"""Examples in columns, and the account of what becomes of each."""
