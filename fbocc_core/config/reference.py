"""Every setting described, for the ROS parameters and the reference page.

`python -m fbocc_core.config.reference FILE` writes the page.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from fbocc_core.config import Config
from fbocc_core.config.group import Group

_SIGNS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
_INTRODUCTION = """\
# Parameters

<!-- Written by `make parameters` from fbocc_core/config. -->

One YAML file serves `fbocc run --config FILE` and `occ.launch.py config:=FILE`. It holds only what
differs from the defaults, and an unknown key is an error. [config/](../config) has commented examples.

```yaml
grid:
  range: 25.6
```

In the node each setting but `training` is also a ROS parameter under its dotted name, such as
`grid.range`, which wins over the file. See [ros.md](ros.md#parameters).
"""


@dataclass(frozen=True)
class Setting:
    name: str  # dotted
    value: Any  # as JSON would hold it
    annotation: Any
    description: str
    unit: str
    limits: dict[str, float]  # by pydantic's names: ge, gt, le, lt

    @property
    def allowed(self) -> str:
        if get_origin(self.annotation) is Literal:
            return ", ".join(map(str, get_args(self.annotation)))
        return ", ".join(f"{_SIGNS[kind]} {limit:g}" for kind, limit in self.limits.items())


def settings_of(group: Group, prefix: str = "") -> Iterator[Setting]:
    values = group.model_dump(mode="json")
    for key, field in type(group).model_fields.items():
        if isinstance(inner := getattr(group, key), Group):
            yield from settings_of(inner, f"{prefix}{key}.")
            continue
        limits = {kind: getattr(m, kind) for kind in _SIGNS for m in field.metadata if hasattr(m, kind)}
        unit = field.json_schema_extra.get("unit", "") if isinstance(field.json_schema_extra, dict) else ""
        yield Setting(prefix + key, values[key], field.annotation, field.description or "", str(unit), limits)


def reference_page() -> str:
    lines = [_INTRODUCTION]
    for group, settings in groupby(settings_of(Config()), lambda setting: setting.name.rpartition(".")[0]):
        lines += [
            f"## {group or 'Top level'}\n",
            "| Key | Default | Allowed | Meaning |",
            "|---|---|---|---|",
        ]
        for setting in settings:
            key, default = setting.name.rpartition(".")[2], f"`{json.dumps(setting.value)}` {setting.unit}"
            cells = (f"`{key}`", default.strip(), setting.allowed, setting.description)
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(reference_page(), encoding="utf-8")
