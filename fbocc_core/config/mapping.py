"""The vehicle, and how measurements become a costmap for it."""

from fbocc_core.config.group import Group, setting


class VehicleConfig(Group):
    front: float = setting(3.0, "How far the body reaches ahead of the ego origin.", "m", ge=0.0, le=30.0)
    rear: float = setting(1.0, "How far the body reaches behind the ego origin.", "m", ge=0.0, le=30.0)
    width: float = setting(2.0, "The body's width. Returns from the body are dropped.", "m", ge=0.0, le=10.0)
    height: float = setting(2.0, "Things above this height over the ground do not block.", "m", gt=0, le=6.0)
    bonnet_length: float = setting(1.0, "The body's low front part: 0 if it has none.", "m", ge=0.0, le=10.0)
    bonnet_height: float = setting(1.2, "Returns from above the bonnet are kept.", "m", ge=0.0, le=6.0)
    max_step: float = setting(
        0.2,
        "The highest step that it can take, up or down. At most half its height counts.",
        "m",
        ge=0.02,
        le=1.0,
    )
    max_slope: float = setting(0.25, "The steepest ground that it can take, as rise over run.", gt=0, le=1.0)
    deceleration: float = setting(
        5.0, "How hard it brakes, for the braking distance.", "m/s^2", gt=0, le=50.0
    )

    @property
    def step(self) -> float:
        """Only returns between this and the height block, so a low robot must not keep a car's step."""
        return min(self.max_step, self.height / 2)


class MappingConfig(Group):
    timeout: float = setting(
        1.0, "Nothing is passable once no trusted sensor has delivered for this long.", "s", gt=0, le=25.0
    )
    free_memory: float = setting(3.0, "How long space stays free once out of sight.", "s", gt=0, le=25.0)
    pose_jump: float = setting(2.0, "A pose this far off its course clears the map.", "m", gt=0, le=1000.0)
    fine_range: float = setting(0.0, "The reach of a second, finer grid: 0 for none.", "m", ge=0.0, le=200.0)
    fine_voxel_size: float = setting(0.2, "The edge of the finer grid's voxels.", "m", ge=0.02, le=2.0)


class CostmapConfig(Group):
    resolution: float = setting(0.2, "The edge of a costmap cell.", "m", ge=0.02, le=2.0)
    inflation_margin: float = setting(
        1.5, "How far cost reaches past half the vehicle's width, at rest.", "m", gt=0, le=50.0
    )
    cost_scaling_factor: float = setting(3.0, "How fast cost falls off, as in Nav2.", "1/m", ge=0.0, le=100.0)
    driveable_surface_cost: int = setting(0, "The cost of road. 100 blocks it.", ge=0, le=100)
    other_flat_cost: int = setting(20, "The cost of other paved ground. 100 blocks it.", ge=0, le=100)
    sidewalk_cost: int = setting(50, "The cost of sidewalk. 100 blocks it.", ge=0, le=100)
    terrain_cost: int = setting(60, "The cost of grass and soil. 100 blocks it.", ge=0, le=100)
