"""A rig that also records rewards, flags and a simulator's state."""

import rig
from lab import Lab


def scored_lab(root, cameras=(), **changes):
    """Its reward counts tenths of a second, and it succeeds and terminates after one second."""
    fields = {"reward": "mode", "discount": "temperatures[0]", "sim_state": "temperatures"}
    fields |= {"terminated": "contact", "success": "contact"}
    signals = {name: {"topic": "/status", "field": field} for name, field in fields.items()}
    return Lab(root, rig.profile(cameras, fps=10, **signals, **changes))


def record_scored(lab, number, labels=None, **settings):
    recorder = rig.Rig(start_ns=rig.MARCH + number * rig.DAY, cameras=tuple(lab.profile["cameras"]), **settings)
    status = [
        rig.Sent(
            "/status",
            "vendor/msg/Status",
            recorder.ns(k / 10),
            {"mode": k, "contact": k >= 10, "temperatures": [0.5, k]},
        )
        for k in range(21)
    ]
    messages = sorted(recorder.messages() + status, key=lambda each: each.log_ns)
    rig.write(lab.source / f"{number}.mcap", messages, metadata=labels)
