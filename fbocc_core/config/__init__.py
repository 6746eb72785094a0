"""One typed config: the YAML file, the ROS parameters and the reference page."""

from typing import Literal

from fbocc_core.config.grid import GridConfig
from fbocc_core.config.group import Group, setting
from fbocc_core.config.mapping import CostmapConfig, MappingConfig, VehicleConfig
from fbocc_core.config.model import ModelConfig
from fbocc_core.config.node import NodeConfig
from fbocc_core.config.sensors import SensorsConfig
from fbocc_core.config.training import TrainingConfig


class Config(Group):
    format_version: Literal[1] = setting(1, "The version of this file's format.")
    grid: GridConfig = GridConfig()
    sensors: SensorsConfig = SensorsConfig()
    vehicle: VehicleConfig = VehicleConfig()
    mapping: MappingConfig = MappingConfig()
    costmap: CostmapConfig = CostmapConfig()
    model: ModelConfig = ModelConfig()
    node: NodeConfig = NodeConfig()
    training: TrainingConfig = TrainingConfig()
