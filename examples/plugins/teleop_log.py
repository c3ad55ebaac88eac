"""A reader plug-in for a lab's own log: a line of JSON that describes the demonstration, then a line for each step.

{"task": "pick", "success": true}
{"t": 1772442000, "q": {"shoulder": 0.1, "elbow": 0.2}, "goal": {"shoulder": 0.1, "elbow": 0.3}, "jpeg": "/9j/..."}
"""

import base64
import json

from bagmill import plugins


@plugins.reader("teleop_log", version=1, suffixes=".teleop")
def teleop_log(path):
    labels, *steps = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    joints = list(steps[0]["q"])
    return labels | {
        "time": [step["t"] for step in steps],
        "joints": {name: [step["q"][name] for step in steps] for name in joints},
        "command": {name: [step["goal"][name] for step in steps] for name in joints},
        "wrist": [base64.b64decode(step["jpeg"]) for step in steps],
    }
