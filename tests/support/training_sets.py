"""Small published sets for the tests of training."""

import numpy as np

import rig
from lab import FORMATS, Lab

SUCCESS = (True, False, True)


def scored_lab(root, formats=FORMATS):
    """Three captures with a reward of 1 + t. From 0.4 s the second fails, and the others succeed."""
    names = ("reward", "success", "fail", "terminated", "truncated")
    signals = {name: {"topic": f"/{name}", "field": "data"} for name in names}
    signals["sim_state"] = {"topic": "/joint_states", "field": "position", "names": ["j2", "finger"]}
    observed = {"eef_pose": {"topic": "/tool_pose", "field": "pose"}}
    lab = Lab(root, rig.profile(("wrist", "top"), observations=observed, **signals), formats)
    lab.profile["cameras"]["wrist"]["rotate"] = 180
    for number, success in enumerate(SUCCESS):
        start_ns, seconds = rig.MARCH + number * rig.DAY, 1.3 + number / 15
        recorder = rig.Rig(seconds, start_ns, cameras=("wrist", "top"), pose=True, gripper=((0.0, 0.1 + number),))
        sent = []
        for t in recorder.ticks(100):
            late, over = t >= 0.4, t >= 1.2
            flags = {"success": late and success, "fail": late and not success}
            flags |= {"terminated": over and success, "truncated": over and not success}
            sent.append(rig.Sent("/reward", "std_msgs/msg/Float64", recorder.ns(t), {"data": 1 + t}))
            sent += [rig.Sent(f"/{k}", "std_msgs/msg/Bool", recorder.ns(t), {"data": v}) for k, v in flags.items()]
        messages = sorted(recorder.messages() + sent, key=lambda each: each.log_ns)
        rig.write(lab.source / f"{number}.mcap", messages, metadata={"success": str(success)})
    return lab


def published(lab):
    report = lab.stages()
    assert report.ok, report
    return lab.latest()


def stacked(items):
    items = list(items)
    if isinstance(items[0], dict):
        return {key: stacked(each[key] for each in items) for key in items[0]}
    return np.stack(items)


def seconds(state):
    return state[..., 0] / rig.RAMP
