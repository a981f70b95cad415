"""Reading settings from YAML, with errors that name the line and the fix."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from nbmilter.config.settings import Settings
from nbmilter.errors import SettingsError

if TYPE_CHECKING:
    import yaml

DEFAULT_FILE = Path("/etc/nbmilter/config.yaml")

_PLAIN_WORDS = {
    "`float`": "a number",
    "`int`": "a whole number",
    "`str`": "text",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a group of settings",
    "`null`": "nothing",
    " | null`": "`",
    "Invalid enum value": "Not one of the choices:",
    "Object missing required field": "Missing the setting",
}


def load(path: Path | None = None, data_dir: Path | None = None) -> Settings:
    """Read the settings. With neither argument, the system's file is used if there is one."""
    if path is None and data_dir is None and DEFAULT_FILE.exists():
        path = DEFAULT_FILE
    settings = _read(path) if path else Settings()
    if data_dir is None:  # a relative directory in the file must not depend on where a command is run
        data_dir = (path.parent if path else Path()) / Path(settings.data_dir).expanduser()
    return msgspec.structs.replace(settings, data_dir=str(data_dir.absolute()))


def _read(path: Path) -> Settings:
    import yaml  # commands that have no settings file start faster without it

    try:
        source = path.read_bytes()
        root = yaml.compose(source, yaml.SafeLoader)
        values = yaml.safe_load(source) or {}
    except OSError as error:
        hint = " Run the command as root." if isinstance(error, PermissionError) else ""
        raise SettingsError(f"Cannot read the settings file {path}: {error.strerror}.{hint}") from error
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "Indent with spaces." if "'\\t'" in str(error.problem) else "Check indentation and quotes."
        raise SettingsError(f"{path} line {line}: not valid YAML ({error.problem}). {hint}") from error
    except yaml.YAMLError as error:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except ValueError as error:  # such as 2027-13-01
        raise SettingsError(
            f"{path} has a value that YAML misreads as a date or number. Put it in quotes."
        ) from error
    if root is None:
        return Settings()
    _refuse_repeats(path, root)
    values = _without_blanks(values)
    if isinstance(values, dict) and isinstance(values.get("model"), str):
        values["model"] = {"name": values["model"]}
    try:
        return msgspec.convert(values, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise SettingsError(f"{path} {_describe(str(error), root, values)}") from error


def _without_blanks(value: Any) -> Any:
    """A setting with nothing after its colon, as when its items are commented out, keeps its default."""
    if isinstance(value, dict):
        return {key: _without_blanks(item) for key, item in value.items() if item is not None}
    return [_without_blanks(item) for item in value] if isinstance(value, list) else value


def _refuse_repeats(path: Path, node: "yaml.Node") -> None:
    """PyYAML would silently keep the last of two equal keys."""
    seen = set()
    for child in node.value if isinstance(node.value, list) else ():
        if isinstance(child, tuple):
            key, child = child
            if str(key.value).lower() in seen:
                line = key.start_mark.line + 1
                raise SettingsError(f'{path} line {line}: "{key.value}" is set twice. Keep one of them.')
            seen.add(str(key.value).lower())
        _refuse_repeats(path, child)


def _describe(error: str, root: "yaml.Node", values: Any) -> str:
    """Turn msgspec's "problem - at `$.a[0].b`" into "line N: ..." in an admin's words."""
    import difflib

    problem, _, where = error.partition(" - at `")
    node, kind, name = root, msgspec.inspect.type_info(Settings), ""
    for field, index in re.findall(r"\.(\w+)|\[(\d+|\.\.\.)\]", where):
        kind = _optional(kind)
        if field:
            node, name = _entry(node, field)[1], field
            kind = next(each.type for each in kind.fields if each.name == field)
        elif index.isdigit():
            node, kind = node.value[int(index)], kind.item_type
        else:  # msgspec does not say which domain or user, so find the one that fails alone
            node, kind = _failing_entry(node, name, values[name]), kind.value_type
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        known = [each.name for each in _optional(kind).fields]
        close = difflib.get_close_matches(unknown[1].lower(), known, 1)
        fix = f'Did you mean "{close[0]}"?' if close else f"The settings here are: {', '.join(known)}."
        line = _entry(node, unknown[1])[0].start_mark.line + 1
        return f'line {line}: "{unknown[1]}" is not a setting. {fix}'
    problem = re.sub(r"`str` matching regex .*", "an address or a domain", problem)
    for jargon, plain in sorted(_PLAIN_WORDS.items()):
        problem = problem.replace(jargon, plain)
    if name.endswith("threshold"):  # other filters' thresholds are points
        problem += ". Give a probability, such as 0.95"
    if choices := getattr(_optional(kind), "values", None):
        problem += f". Choose from: {', '.join(choices)}"
    return f"line {node.start_mark.line + 1}: {f'{name}: ' if name else ''}{problem.rstrip('.')}."


def _optional(kind: Any) -> Any:
    """Look through `Annotated` and `| None`."""
    if isinstance(kind, msgspec.inspect.Metadata):
        return _optional(kind.type)
    return _optional(kind.types[0]) if isinstance(kind, msgspec.inspect.UnionType) else kind


def _entry(mapping: "yaml.Node", name: str) -> "tuple[yaml.Node, yaml.Node]":
    entries = mapping.value if isinstance(mapping.value, list) else ()  # `model: NAME` has none
    return next((entry for entry in entries if entry[0].value == name), (mapping, mapping))


def _failing_entry(mapping: "yaml.Node", name: str, entries: dict[str, Any]) -> "yaml.Node":
    for key, value in entries.items():
        try:
            msgspec.convert({name: {key: value}}, Settings, strict=False)
        except msgspec.ValidationError:
            return _entry(mapping, key)[1]
    return mapping
