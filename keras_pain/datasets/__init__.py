"""Studies on disk as one table, its splits and its crops."""
