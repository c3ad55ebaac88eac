"""The joints between two links of a URDF. Only kinematics is read, so no mesh is needed."""

import math
import re
from dataclasses import dataclass
from xml.etree import ElementTree
from xml.parsers import expat

from bagmill.errors import ProjectError, did_you_mean, listed
from bagmill.model.poses import path_between

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Joint:
    name: str
    kind: str
    xyz: Triple
    rpy: Triple
    axis: Triple
    mimics: tuple[str, float, float] | None  # the joint that it follows, with a multiplier and an offset


def read_chain(content: bytes, file: str, parent: str, child: str) -> list[tuple[Joint, bool]]:
    """The joints from `parent` to `child`, each with whether it is passed from its child to its parent."""
    content = re.sub(rb"(?s)<!--.*?(-->|\Z)", lambda comment: b"\n" * comment[0].count(b"\n"), content)
    if b"<xacro:" in content:
        raise ProjectError(f"{file} is a xacro file. Expand it first: xacro {file} > robot.urdf")
    try:
        robot = _parsed(content)
        joints = {
            _link(element, "child"): (_link(element, "parent"), _joint(element)) for element in robot.findall("joint")
        }
    except (expat.ExpatError, KeyError, ValueError, LookupError) as error:
        raise ProjectError(
            f"{file} is not a URDF ({type(error).__name__}: {error}). Check it with check_urdf."
        ) from error
    links = sorted({*joints, *(above for above, _ in joints.values())})
    for link in (parent, child):
        if link not in links:
            raise ProjectError(f"{file} has no link {link!r}, only {listed(links, 20)}.{did_you_mean(link, links)}")
    path = path_between({link: above for link, (above, _) in joints.items()}, parent, child)
    if path is None:
        raise ProjectError(f"{file} does not join {parent!r} and {child!r}. Choose two links of one robot.")
    chain = [(joints[link][1], upward) for link, upward in path]
    for joint, _ in chain:
        if joint.kind not in ("fixed", "revolute", "continuous", "prismatic"):
            raise ProjectError(f"{file}: {joint.name} is a {joint.kind} joint. Choose a `parent` below it.")
        if joint.kind != "fixed" and not any(joint.axis):
            raise ProjectError(f"{file}: {joint.name} has an axis of zero length. Correct it.")
    return chain


def _parsed(content: bytes) -> ElementTree.Element:
    """Parse as leniently as ROS does. Gazebo's and Drake's tags often use a prefix that the file does not declare."""
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.Parse(content.lstrip(), True)
    return builder.close()


def _link(joint: ElementTree.Element, end: str) -> str:
    return joint.findall(end)[0].attrib["link"]


def _triple(joint: ElementTree.Element, tag: str, attribute: str, default: str) -> Triple:
    element = joint.find(tag)
    x, y, z = map(float, (default if element is None else element.get(attribute, default)).split())
    if not math.isfinite(x + y + z):
        raise ValueError(f"{joint.get('name')} has {x} {y} {z}")
    return x, y, z


def _joint(joint: ElementTree.Element) -> Joint:
    mimic = joint.find("mimic")
    return Joint(
        joint.attrib["name"],
        joint.attrib["type"],
        _triple(joint, "origin", "xyz", "0 0 0"),
        _triple(joint, "origin", "rpy", "0 0 0"),
        _triple(joint, "axis", "xyz", "1 0 0"),
        None
        if mimic is None
        else (mimic.attrib["joint"], float(mimic.get("multiplier", 1)), float(mimic.get("offset", 0))),
    )
