"""A drive that this process publishes over real DDS gives the node's process the offline grids."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

pytest.importorskip("fbocc_ros.msg", reason="needs ROS 2 and the built package: run `make test`")

from ros_bench import PATIENCE, cells

from fbocc_core.config import Config
from fbocc_core.frame import Camera
from fbocc_core.inspection.tf_tree import mounting_line
from fbocc_core.pipeline import Pipeline
from fbocc_core.sensors.headers import stamp_of
from fbocc_core.sensors.images import EncodedImage
from fbocc_core.sim.drive import DemoSource
from fbocc_core.sources.conversion import write_bags
from fbocc_core.sources.messages import mountings
from fbocc_core.sources.opening import open_source
from fbocc_core.sources.result_messages import read_voxels


def compressed(camera: Camera) -> Camera:
    """Raw images would overflow DDS's default buffers, and come again too late for their frame."""
    pixels = camera.image.rgb(camera.lens.width, camera.lens.height)[..., ::-1]
    return replace(camera, image=EncodedImage.from_bytes(cv2.imencode(".jpg", pixels)[1].tobytes()))


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("drive") / "bag"
    frames = (replace(frame, cameras=tuple(map(compressed, frame.cameras))) for frame in DemoSource(5))
    write_bags(frames, path, folder_each=False)
    return path


def rig_of(frame) -> dict:
    lines = [mounting_line(name, pose) for name, pose in mountings(frame).items()]
    return {"mountings": lines, "deadline": 2.0, "timeout": 60.0}


@pytest.mark.parametrize("weights", ["none", "bundled"])
def test_the_grids_are_the_offline_ones(bench, bag, weights):
    settings = {"grid": {"range": 40.0}, "mapping": {"timeout": 25.0}}
    settings |= {"model": {"weights": weights, "device": "cpu", "precision": "fp32"}}
    config = Config.model_validate(settings)
    frames = list(open_source(bag, config))
    results = list(map(Pipeline.from_config(config).step, frames))
    bench.listen("voxels")
    bench.listen("costmap")
    bench.start(sensors=rig_of(frames[0]), **settings)
    bench.connect(frames[0])

    for frame, expected in zip(frames, results, strict=True):
        bench.send(frame)
        voxels, costmap = (bench.stamped(output, frame.stamp_ns) for output in ("voxels", "costmap"))
        got, _, world_from_ego = read_voxels(voxels)
        np.testing.assert_allclose(world_from_ego, expected.world_from_ego, atol=1e-9)
        # Mountings pass through Euler angles here, so a point on a voxel's face may fall either way.
        # That moves the network's near ties all around it.
        assert np.mean(got.state == expected.voxels.state) > 0.9995
        assert np.mean(got.semantics == expected.voxels.semantics) > 0.998
        assert np.mean(cells(costmap) == expected.costmap.cost) > 0.995
        assert {-1, 99, 100} < set(np.unique(cells(costmap)))


def test_the_player_loops_a_bag_with_its_clock(bench, bag):
    first = next(iter(open_source(bag, Config())))
    bench.start("use_sim_time:=true", sensors=rig_of(first))
    player = bench.start(
        f"source:={bag}", "rate:=0.5", program="player", sensors={"odometry": "", "mountings": []}
    )
    late_ns = bench.wait(lambda: (stamp_ns := stamp_of(bench.passable())) > first.stamp_ns + 2e8 and stamp_ns)
    bench.wait(lambda: stamp_of(bench.passable()) < late_ns)
    assert bench.interrupt(player) == 0
    assert "Traceback" not in bench.log


def test_the_player_refuses_a_missing_source(bench):
    assert bench.start("source:=/no/such/bag", program="player").wait(PATIENCE) == 2
    assert "/no/such/bag does not exist" in bench.log
