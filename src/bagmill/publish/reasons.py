"""Kinds of reason why a dataset lacks an episode. Versions record these words, and `diff` reads them."""

LIMIT, OTHER_SHAPE, NOT_EXPORTABLE = "limit", "other_shape", "not_exportable"
FLAGS = "flags:"  # followed by the flags that keep the episode out, with commas between
