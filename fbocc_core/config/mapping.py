"""The vehicle, and how measurements become a costmap for it."""

from fbocc_core.config.group import Group, setting


class VehicleConfig(Group):
    height: float = setting(2.0, "Things above this height over the ground do not block.", "m", gt=0, le=6.0)


class MappingConfig(Group):
    pass


class CostmapConfig(Group):
    resolution: float = setting(0.2, "The edge of a costmap cell.", "m", ge=0.02, le=2.0)
