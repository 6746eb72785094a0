"""The vehicle, and how measurements become a costmap for it."""

from fbocc_core.config.group import Group, setting


class VehicleConfig(Group):
    front: float = setting(3.0, "How far the body reaches ahead of the ego origin.", "m", ge=0, le=30.0)
    rear: float = setting(1.0, "How far the body reaches behind the ego origin.", "m", ge=0, le=30.0)
    width: float = setting(2.0, "The body's width. Returns from inside the body are dropped.", "m", ge=0, le=10)
    height: float = setting(2.0, "Things above this height over the ground do not block.", "m", gt=0, le=6.0)


class MappingConfig(Group):
    free_memory: float = setting(3.0, "How long a voxel stays free after its last ray.", "s", gt=0, le=25.0)


class CostmapConfig(Group):
    resolution: float = setting(0.2, "The edge of a costmap cell.", "m", ge=0.02, le=2.0)
