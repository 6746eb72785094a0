"""The typed config as ROS parameters."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from fbocc_core.config import Config
from fbocc_core.config.loading import load_config
from fbocc_core.config.reference import Setting, settings_of
from fbocc_core.errors import InputError

LIVE = ("costmap.", "vehicle.")  # what may change while the node runs


def given_parameters(node: Node) -> dict[str, Any]:
    """The node must have been made with `automatically_declare_parameters_from_overrides`."""
    return {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}


def read_config(node: Node) -> Config:
    """The file that the parameter `config` names, under the settings that were given as parameters."""
    given = given_parameters(node)
    settings = {name: v for name, v in given.items() if "." in name and not name.startswith("qos_overrides.")}
    return load_config(Path(str(given["config"])) if given.get("config") else None, settings)


class Parameters:
    """Keeps `config` equal to the node's parameters. `on_change` gets each accepted change."""

    def __init__(self, node: Node, on_change: Callable[[Config], None]) -> None:
        self.config = read_config(node)
        self.in_use = False  # while true, only the live settings may change
        self._on_change = on_change
        path = node.get_parameter_or("config").value or ""
        about = ParameterDescriptor(description="The YAML file that the settings came from.", read_only=True)
        _declare(node, "config", str(path), about)
        self._values: dict[str, Any] = {}
        for setting in settings_of(self.config):
            if "." in setting.name and not setting.name.startswith("training."):
                _declare(node, setting.name, setting.value, _descriptor(setting))
                self._values[setting.name] = setting.value
        node.add_on_set_parameters_callback(self._change)

    def _change(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            self._apply({p.name: p.value for p in parameters if p.name in self._values})
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _apply(self, changes: Mapping[str, Any]) -> None:
        config = load_config(None, self._values | dict(changes))
        values = {setting.name: setting.value for setting in settings_of(config)}
        changed = [name for name in changes if values[name] != self._values[name]]
        if self.in_use and (fixed := [name for name in changed if not name.startswith(LIVE)]):
            raise InputError(f"{fixed[0]} can change only while the node is unconfigured.")
        if changed:
            self._on_change(config)
            self.config, self._values = config, {name: values[name] for name in self._values}


def _declare(node: Node, name: str, value: Any, descriptor: ParameterDescriptor) -> None:
    if node.has_parameter(name):
        node.undeclare_parameter(name)
    node.declare_parameter(name, value, descriptor, ignore_override=True)


def _descriptor(setting: Setting) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=setting.description + (f" [{setting.unit}]" if setting.unit else ""),
        additional_constraints=setting.allowed,
        dynamic_typing=True,  # so that 1 serves for 1.0; the config checks the type
    )
    limits = setting.limits
    low, high = limits.get("ge", limits.get("gt")), limits.get("le", limits.get("lt"))
    if low is not None and high is not None:
        if isinstance(setting.value, float):
            descriptor.floating_point_range = [
                FloatingPointRange(from_value=float(low), to_value=float(high))
            ]
        elif isinstance(setting.value, int):
            descriptor.integer_range = [IntegerRange(from_value=int(low), to_value=int(high))]
    return descriptor
