"""Reading a config, with errors that name the key and the cure."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from fbocc_core.config import Config
from fbocc_core.errors import InputError


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # YAML would keep the last of two equal keys and silently lose the first one's settings.
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' appears twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def load_config(path: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """The file's settings, if any, under overrides such as {"model.weights": "none"}. None is skipped."""
    values = _read(path) if path else {}
    for name, value in (overrides or {}).items():
        *groups, key = name.split(".")
        target = values
        for group in groups:
            target = target.setdefault(group, {}) if isinstance(target, dict) else target
        if value is not None and isinstance(target, dict):
            target[key] = value
    return validate(values, str(path or "The settings"))


def validate(values: Mapping[str, Any], where: str) -> Config:
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{where}: " + "; ".join(_explain(detail) for detail in error.errors())) from None


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by their dotted names."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            values = yaml.load(file, _Loader)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except (ValueError, yaml.YAMLError) as error:
        cure = "It must be YAML in UTF-8, with plain spaces: no tabs, and no non-breaking spaces."
        raise InputError(f"Cannot read the config {path}: {error}\n{cure}") from None
    if values is None:  # a failed copy must not pass for the default vehicle
        raise InputError(f"{path} holds no settings. Restore it, or give no config to use the defaults.")
    if not isinstance(values, dict):
        raise InputError(f"{path} is no config: it must hold groups of settings, such as 'grid:'.")
    # A group whose lines are all commented out reads as None.
    return {key: value for key, value in values.items() if value is not None}


def _explain(detail: Mapping[str, Any]) -> str:
    name = ".".join(map(str, detail["loc"]))
    if detail["type"] != "extra_forbidden":
        message = detail["msg"].removeprefix("Value error, ")
        given = "" if isinstance(detail["input"], Mapping) else f" (it is {detail['input']!r})"
        return f"{name}: {message}{given}"
    known = [*Config.model_fields, *flatten(Config().model_dump())]
    misplaced = [key for key in known if key.endswith(f".{detail['loc'][-1]}")]
    nearest = misplaced or difflib.get_close_matches(name, known, n=1)
    return f"unknown key '{name}'" + (f", did you mean '{nearest[0]}'?" if nearest else "")
