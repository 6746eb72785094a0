"""Random lidars, with the faults of real ones."""

import math
from dataclasses import dataclass

import numpy as np

from fbocc_core.classes import UNLABELLED
from fbocc_core.frame import Lidar
from fbocc_core.geometry.poses import from_euler
from fbocc_core.sim.mesh import Rng, pick
from fbocc_core.sim.returns import cast_through_glass, respond
from fbocc_core.sim.world import Moment

SWEEP_SECONDS = 0.05


@dataclass(frozen=True, eq=False)
class LidarModel:
    name: str
    ego_from_lidar: np.ndarray
    directions: np.ndarray  # (n, 3), as reported
    true_directions: np.ndarray  # each beam is slightly out of calibration, and wobbles as it turns
    range_bias: np.ndarray
    times: np.ndarray  # seconds after the stamp
    noise: float  # metres
    reach: float  # metres, on a bright target
    dropout: float
    grass_height: float
    rain: float  # the share of beams that a drop returns

    def scan(
        self, rng: Rng, moment: Moment, stamp_ns: int, pose: np.ndarray, later_pose: np.ndarray
    ) -> Lidar:
        """`later_pose` is the ego's one sweep on, and skews the cloud."""
        start, end = pose @ self.ego_from_lidar, later_pose @ self.ego_from_lidar
        start, change = start.astype(np.float32), (end - start).astype(np.float32)
        progress = self.times[:, None] / np.float32(SWEEP_SECONDS)
        origins = start[:3, 3] + progress * change[:3, 3]
        rays = self.true_directions @ start[:3, :3].T + progress * (self.true_directions @ change[:3, :3].T)
        hits = cast_through_glass(rng, moment, origins, rays)
        chance = rng.random((len(rays), 2), np.float32)
        ranges = respond(origins, rays, *hits, chance, self.reach, self.dropout, self.grass_height)
        labels = hits.paint[:, 0].copy()
        drops = rng.integers(len(rays), size=int(self.rain * len(rays)))
        ranges[drops], labels[drops] = (
            np.minimum(rng.uniform(2, 12, len(drops)), hits.distance[drops]),
            UNLABELLED,
        )
        kept = np.flatnonzero(ranges)
        measured = (
            ranges[kept] + self.range_bias[kept] + self.noise * rng.standard_normal(len(kept), np.float32)
        )
        points = self.directions.take(kept, axis=0) * measured[:, None]
        intensity = hits.paint[kept, 3] / np.float32(255)
        return Lidar(
            self.name, stamp_ns, pose, self.ego_from_lidar, points, self.times[kept], intensity, labels[kept]
        )


def random_lidar(rng: Rng, beams: int | None = None) -> LidarModel:
    """With `beams` 0 it is a solid-state lidar that looks ahead."""
    if beams is None:
        beams = pick(rng, (0, 16, 32, 40, 64, 128), (0.7, 0.9, 3.6, 0.4, 3.6, 0.6))
        height = rng.uniform(1.6, 2.1) if rng.random() < 0.78 else rng.uniform(0.5, 2.5)
    else:
        height = 1.9
    elevation, azimuth = _spinning(rng, beams) if beams else _solid_state(rng)
    roll, pitch = rng.normal(0, 0.012, 2)
    mount = from_euler((rng.uniform(0, 1.2), 0, height), roll, pitch, rng.uniform(0, 6.3) if beams else 0)
    per_beam = np.ones_like(elevation) * rng.normal(size=(3, len(elevation), 1))
    wear = rng.uniform(0, 1)  # from a precise new unit to a poorly calibrated old one
    wobble = sum(
        np.sin(azimuth * rng.uniform(5, 110) + rng.uniform(0, 6.3) + rng.uniform(0, 1.5) * per_beam[2])
        for _ in range(4)
    )
    up_error = wear * (rng.uniform(0.0004, 0.0018) * per_beam[0] + rng.uniform(0.0001, 0.0006) * wobble)
    up_error += wear * rng.normal(0, 0.0002, elevation.shape)
    directions = _unit(elevation, azimuth)
    # The vehicle's own roof hides the nearest ground.
    in_ego = directions @ mount[:3, :3].T
    blind = height * rng.uniform(0.8, 2.0) * np.array([rng.uniform(1, 1.4), 1])
    clear = np.hypot(*(in_ego[:, :2] / blind).T) * height > -in_ego[:, 2]
    return LidarModel(
        name="lidar",
        ego_from_lidar=mount,
        directions=directions[clear],
        true_directions=_unit(elevation + up_error, azimuth + wear * 0.002 * per_beam[2])[clear],
        range_bias=(per_beam[1].ravel() * wear * 0.055).astype(np.float32)[clear],
        times=(azimuth.ravel() / (2 * np.pi) * SWEEP_SECONDS).astype(np.float32)[clear],
        noise=0.004 + wear * rng.uniform(0.008, 0.025),
        reach=rng.uniform(70, 220),
        dropout=max(rng.uniform(-0.08, 0.08), 0),
        grass_height=math.exp(rng.uniform(math.log(0.014), math.log(0.11))),
        rain=rng.uniform(0, 0.001) * (rng.random() < 0.08),
    )


def _spinning(rng: Rng, beams: int) -> tuple[np.ndarray, np.ndarray]:
    fields = {
        16: ((-15, 15),),
        32: ((-31, 11), (-31, 11), (-25, 15), (-16, 15)),
        64: ((-25, 2), (-25, 2), (-25, 2), (-22, 22)),
    }
    low, high = np.radians(pick(rng, fields.get(beams, ((-25, 15), (-22, 22)))) + rng.normal(0, 0.8, 2))
    # Many lidars put their beams closer together near the horizon.
    even, crowding = np.linspace(low, high, beams), pick(rng, (0, rng.uniform(0, 0.5)))
    elevation = even * (1 - crowding + crowding * np.abs(even / np.where(even < 0, low, high)))
    columns = int(rng.uniform(1000, 2300) if beams == 64 else rng.uniform(850, 1300))
    azimuth = np.linspace(-np.pi, np.pi, columns, endpoint=False) + rng.uniform(0, 0.005, (beams, 1))
    return np.broadcast_to(elevation[:, None], azimuth.shape), azimuth


def _solid_state(rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    wide, tall = np.radians(rng.uniform((35, 12), (60, 35)))
    if rng.random() < 0.5:
        rows, columns = np.meshgrid(np.linspace(-1, 1, 100), np.linspace(-1, 1, 400), indexing="ij")
        return tall * rows, wide * columns
    turn = np.linspace(0, 60, 24000)[None]  # the rosette of two turning prisms
    rosette = (np.exp(7.31j * turn) + np.exp(-4.67j * turn)) / 2
    return tall * rosette.imag, wide * rosette.real


def _unit(elevation: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    up, around = elevation.ravel().astype(np.float32), azimuth.ravel().astype(np.float32)
    return np.column_stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
