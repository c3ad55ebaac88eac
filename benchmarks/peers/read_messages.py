"""read_messages.py MCAP...: the least that a survey can do. It takes each message's time, and decodes none."""

import sys
from pathlib import Path

import numpy as np
from mcap.reader import make_reader

for path in map(Path, sys.argv[1:]):
    with path.open("rb") as file:
        np.fromiter((message.log_time for *_, message in make_reader(file).iter_messages(log_time_order=False)), int)
