"""Changes single settings in the admin's file, and leaves its other lines and its comments as they are."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Mapping
from pathlib import Path

import yaml


def as_yaml(value: object) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True).rstrip()


def text_of(path: Path) -> str:
    """Read a file in any encoding that the settings may have, with plain line ends."""
    encoding = "utf-16" if path.read_bytes().startswith((BOM_UTF16_LE, BOM_UTF16_BE)) else "utf-8-sig"
    return path.read_text(encoding, "replace")


def with_settings(text: str, changes: Mapping[str, object]) -> str:
    for name, value in changes.items():
        root = yaml.compose(text, yaml.SafeLoader)
        if (
            isinstance(root, yaml.MappingNode) and root.flow_style
        ):  # written as JSON, which has no lines of its own to keep
            return as_yaml(yaml.safe_load(text) | dict(changes)) + "\n"
        entry = next(((key, node) for key, node in (root.value if root else ()) if key.value == name), None)
        if entry:
            text = text[: entry[0].start_mark.index] + as_yaml({name: value}) + text[_end(entry[1]) :]
        else:
            text = f"{text.rstrip()}\n\n{as_yaml({name: value})}\n"
    return text


def _end(node: yaml.Node) -> int:
    """Where the value's last word ends. PyYAML counts the comments after a block as part of it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.index)
