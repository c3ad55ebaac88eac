"""deserialize.py CAPTURES: a plain rosbags loop that keeps nothing. Prints its seconds, without the imports."""

import sys
import time
from pathlib import Path

from rosbags.highlevel import AnyReader

began = time.monotonic()
for path in Path(sys.argv[1]).glob("*.mcap"):
    with AnyReader([path]) as reader:
        for connection, _, data in reader.messages():
            reader.deserialize(data, connection.msgtype)
print(time.monotonic() - began)
