"""The config file that `fbocc inspect` writes."""

import textwrap
from typing import Any

import yaml

from fbocc_core.config import Config
from fbocc_core.config.loading import flatten, validate
from fbocc_core.inspection.report import Report


def config_text(report: Report, given: Config) -> str:
    """The settings that were found, with those of the user's own config."""
    own = flatten(given.model_dump(exclude_unset=True))
    # The sensors' settings were made from the user's. Elsewhere, the user's word beats an estimate.
    found_sensors = any(name.startswith("sensors.") for name in report.settings)
    settings = report.settings | {
        n: v for n, v in own.items() if not (found_sensors and n.startswith("sensors."))
    }
    groups: dict[str, Any] = {"format_version": given.format_version}
    for name, value in settings.items():
        *parents, key = name.split(".")
        target = groups
        for parent in parents:
            target = target.setdefault(parent, {})
        target[key] = value
    validate(groups, "The estimated settings")
    remarks = [*report.notes, *report.gaps, *[f"Still to cure: {report.refusal}"] * bool(report.refusal)]
    lines = ["# Written by `fbocc inspect`, for --config and the launch file's config:=.", "#"]
    for remark in remarks:
        plain = "".join(letter if letter.isprintable() else "?" for letter in remark)
        lines += textwrap.wrap(plain, 110, initial_indent="# - ", subsequent_indent="#   ")
    for name in sorted(groups, key=list(Config.model_fields).index):
        lines += ["", _dump({name: groups[name]})]
        if name == "sensors" and report.without_tf:
            lines.append("  # For a ROS with no tf2, delete the '#-' below. These then override tf.")
            lines.append(textwrap.indent(_dump(report.without_tf), "  #-"))
    return "\n".join(lines) + "\n"


def _dump(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, width=1000).rstrip()
