"""Repairing a URDF as found in the wild, so that MuJoCo can load it."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from calib.core.errors import InputError

_MESH_TYPES = (".stl", ".obj", ".msh")
_COMPILER = {"fusestatic": "false", "discardvisual": "false", "strippath": "false"}
_COMPILER |= {"balanceinertia": "true", "meshdir": ""}
_TINY_INERTIA = {
    f"i{a}{b}": "1e-9" if a == b else "0" for a, b in ("xx", "yy", "zz", "xy", "xz", "yz")
}


def repair(robot: Element, path: Path) -> list[str]:
    """Edit the `robot` element in place, and return what changed."""
    if any("xacro" in element.tag for element in robot.iter()):
        raise InputError(
            f"{path.name} is a xacro template. Expand it to a URDF with `xacro` first."
        )
    compiler = _child(_child(robot, "mujoco"), "compiler")
    changes = _repair_meshes(robot, path.parent, compiler.get("meshdir", ""))
    compiler.attrib |= _COMPILER
    links = {link.get("name"): link for link in robot.findall("link")}
    if "world" not in links and robot.find("joint/parent[@link='world']") is not None:
        robot.insert(0, Element("link", name="world"))
    for number, visual in enumerate(robot.findall("link/visual")):
        for position, material in enumerate(visual.findall("material")):
            if position or not (material.get("name") or len(material)):
                visual.remove(material)
            elif not material.get("name"):
                material.set("name", f"material{number}")
    for joint in robot.findall("joint"):
        for origin in joint.findall("origin")[1:]:
            joint.remove(origin)
            changes.append(f"The joint {joint.get('name')} had two origins, and keeps the first.")
    for joint in robot.findall("joint[@type='fixed']"):
        for axis in joint.findall("axis"):
            joint.remove(axis)
    for joint in moving_joints(robot):
        link = links.get(_child(joint, "child").get("link"))
        if link is not None and link.find("inertial") is None and link.find("collision") is None:
            inertial = SubElement(link, "inertial")
            SubElement(inertial, "mass", value="1e-6")
            SubElement(inertial, "inertia", _TINY_INERTIA)
            changes.append(f"The link {link.get('name')} had no mass, and was given 1 mg.")
    return changes


def moving_joints(robot: Element) -> list[Element]:
    """In the file's order."""
    kinds = ("revolute", "continuous", "prismatic")
    return [joint for joint in robot.findall("joint") if joint.get("type") in kinds]


def _child(parent: Element, tag: str) -> Element:
    child = parent.find(tag)
    return SubElement(parent, tag) if child is None else child


def _repair_meshes(robot: Element, folder: Path, meshdir: str) -> list[str]:
    dropped: dict[str, set[str]] = {}
    for link in robot.findall("link"):
        for shape in [*link.findall("visual"), *link.findall("collision")]:
            if (mesh := shape.find("geometry/mesh")) is None:
                continue
            name = mesh.get("filename", "")
            if found := _find_mesh(name, folder, meshdir):
                mesh.set("filename", str(found))
            else:
                link.remove(shape)
                dropped.setdefault(shape.tag, set()).add(Path(name).name)
    return [
        f"These {kind} meshes are missing, or not STL or OBJ, and were left out: "
        f"{', '.join(sorted(names))}."
        for kind, names in dropped.items()
    ]


def _find_mesh(name: str, folder: Path, meshdir: str) -> Path | None:
    """A `package://` path starts at some folder above the URDF, with or without the package."""
    path = Path(name.partition("://")[2] or name)
    places = [folder / path, folder / meshdir / path, folder / meshdir / path.name]
    if name.startswith("package://"):
        inside = Path(*path.parts[1:])
        places += [above / part for above in (folder, *folder.parents) for part in (inside, path)]
    usable = (place for place in places if place.suffix.lower() in _MESH_TYPES and place.is_file())
    return next((place.resolve() for place in usable), None)
