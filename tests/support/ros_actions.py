"""Records ROS 2 actions as rosbag2 does. The bytes come from types that are spelled out here, apart from bagmill's."""

import sqlite3
from contextlib import closing
from functools import cache

from mcap.writer import Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import rig
from containers import TABLES
from messages import at
from rig import SECOND, Sent

ARM, GRIPPER = "/arm_controller/follow_joint_trajectory", "/gripper_controller/gripper_cmd"
GOALS = "/_action/send_goal/_service_event"
EXECUTING, CANCELING, SUCCEEDED, CANCELED, ABORTED = range(2, 7)

_RULE = "=" * 80
_TOLERANCE = "float64 position\nfloat64 velocity\nfloat64 acceleration"
_MESSAGES = {
    "control_msgs/JointTolerance": f"string name\n{_TOLERANCE}",
    "control_msgs/JointComponentTolerance": f"uint16 X_AXIS=1\nstring joint_name\nuint16 component\n{_TOLERANCE}",
    "control_msgs/GripperCommand": "float64 position\nfloat64 max_effort",
}
_GOALS = {
    "FollowJointTrajectory": """# The trajectory --- for all joints
trajectory_msgs/JointTrajectory trajectory
trajectory_msgs/MultiDOFJointTrajectory multi_dof_trajectory
JointTolerance[] path_tolerance
JointComponentTolerance[] component_path_tolerance
JointTolerance[] goal_tolerance
JointComponentTolerance[] component_goal_tolerance
builtin_interfaces/Duration goal_time_tolerance
""",
    "GripperCommand": "GripperCommand command\n",
}
_ID = "unique_identifier_msgs/UUID goal_id\n"


@cache
def _store():
    texts = dict(_MESSAGES)
    services = {
        "Cancel": ("action_msgs/GoalInfo goal_info", "int8 return_code\naction_msgs/GoalInfo[] goals_canceling")
    }
    for name, goal in _GOALS.items():
        texts[f"control_msgs/{name}Goal"] = goal
        services[name] = f"{_ID}{name}Goal goal", "bool accepted\nbuiltin_interfaces/Time stamp"
    for name, (request, response) in services.items():
        event = f"service_msgs/ServiceEventInfo info\n{name}In[<=1] request\n{name}Out[<=1] response"
        texts |= {
            f"control_msgs/{name}{part}": text for part, text in (("In", request), ("Out", response), ("E", event))
        }
    store = get_typestore(Stores.ROS2_JAZZY)
    for name, text in texts.items():
        store.register(get_types_from_msg(text, name.replace("/", "/msg/")))
    return store


class Action:
    """`sides` are those whose introspection is on."""

    def __init__(self, name, sides=("client", "server"), *, status=True, contents=True):
        self.name, self.kind = name, "FollowJointTrajectory" if name == ARM else "GripperCommand"
        self.sides, self.has_status, self.contents = sides, status, contents
        self.sent, self._statuses, self._calls = [], {}, 0

    def send(self, t, goal, *, accepted=True):
        goal_id = {"uuid": bytes([self._calls + 1] * 16)}
        self._call(t, "send_goal", self.kind, {"goal_id": goal_id, "goal": goal}, {"accepted": accepted})
        if accepted:
            self.report(t + 0.004, goal_id, EXECUTING)
        return goal_id

    def cancel(self, t, goal_id):
        self._call(t, "cancel_goal", "Cancel", {}, {"goals_canceling": [{"goal_id": goal_id}]})
        self.report(t + 0.004, goal_id, CANCELED)

    def report(self, t, goal_id, status):
        self._statuses[goal_id["uuid"]] = {"goal_info": {"goal_id": goal_id}, "status": status}
        fields = {"status_list": list(self._statuses.values())}
        if self.has_status:
            self.sent.append(Sent(f"{self.name}/_action/status", "action_msgs/msg/GoalStatusArray", at(t), fields))

    def _call(self, t, service, kind, request, response):
        self._calls += 1
        for event, side in enumerate(("client", "server", "server", "client")):
            info = {"event_type": event, "client_gid": side.encode().ljust(16)}
            fields = {"info": info | {"sequence_number": self._calls, "stamp": at(t)}}
            fields |= ({"request": [request]} if event < 2 else {"response": [response]}) if self.contents else {}
            topic = f"{self.name}/_action/{service}/_service_event"
            if side in self.sides:
                self.sent.append(Sent(topic, f"control_msgs/msg/{kind}E", at(t + (event - 1) / 1000), fields))


def move(start, end, seconds, names=("a", "b")):
    points = [
        {"positions": values, "time_from_start": round(due * SECOND)} for due, values in ((0, start), (seconds, end))
    ]
    return {"trajectory": {"joint_names": names, "points": points}, "goal_tolerance": [{"name": "a"}]}


def _described(kind, has_definitions):
    """A channel's type, the name under which its definition is filed, and that definition."""
    name = kind.removeprefix("control_msgs/msg/").removesuffix("E")
    if name not in _GOALS:
        kind = "action_msgs/srv/CancelGoal_Event" if name == "Cancel" else kind
        return kind, kind, ""
    action = f"control_msgs/action/{name}"
    text = f"{_RULE}\nACTION: {action}\n{_GOALS[name]}---\nint32 error_code\nint32 SUCCESSFUL = 0\n---\nbool stalled\n"
    text += "".join(f"\n{_RULE}\nMSG: {message}\n{fields}\n" for message, fields in _MESSAGES.items())
    return f"{action}_SendGoal_Event", action, text * has_definitions


def write(path, messages, *, has_definitions=True):
    path.parent.mkdir(parents=True, exist_ok=True)
    messages, store = sorted(messages, key=lambda sent: sent.log_ns), _store()
    topics = {sent.topic: _described(sent.type, has_definitions) for sent in messages}
    numbers = {topic: number for number, topic in enumerate(topics, 1)}
    rows = [
        (
            numbers[sent.topic],
            sent.log_ns,
            bytes(store.serialize_cdr(rig.build(store, sent.type, sent.fields), sent.type)),
        )
        for sent in messages
    ]
    if path.suffix == ".db3":
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript(
                f"{TABLES}CREATE TABLE message_definitions(topic_type, encoding, encoded_message_definition)"
            )
            for topic, (kind, filed_as, text) in topics.items():
                db.execute("INSERT INTO topics VALUES (?, ?, ?, 'cdr')", (numbers[topic], topic, kind))
                db.execute("INSERT INTO message_definitions VALUES (?, 'ros2msg', ?)", (filed_as, text))
            db.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?)", rows)
        return path
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=20_000)
        writer.start("ros2")
        for topic, (kind, _, text) in topics.items():
            schema = writer.register_schema(kind, "ros2msg" if text else "unknown", text.encode())
            assert writer.register_channel(topic, "cdr", schema) == numbers[topic]
        for number, log_ns, data in rows:
            writer.add_message(number, log_ns, data, log_ns)
        writer.finish()
    return path
