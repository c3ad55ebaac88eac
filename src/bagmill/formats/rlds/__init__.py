"""RLDS, as tensorflow-datasets reads it."""
