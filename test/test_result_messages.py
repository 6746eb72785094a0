import numpy as np
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from fbocc_core.classes import COLOURS, FREE, Label
from fbocc_core.errors import InputError
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import from_euler
from fbocc_core.result import Costmap, Result, Voxels
from fbocc_core.sources.result_messages import (
    OUTPUTS,
    VOXELS_TYPE,
    ResultMessages,
    read_voxels,
    voxels_definition,
)


def small_result() -> Result:
    grid = Grid((-2.0, -1.2, -1.0), 0.4, (10, 6, 4))
    random = np.random.default_rng(0)
    semantics = np.full(grid.shape, FREE, np.uint8)
    semantics[7, 1, 3] = Label.CAR
    state, probability = random.integers(0, 3, grid.shape, np.uint8), random.random(grid.shape, np.float32)
    cells = np.zeros((3, 5), np.int8)
    cells[2, 4], cells[0, 0] = 100, -1
    pose = from_euler((100.0, -50.0, 3.0), 0.1, -0.2, 2.0)
    voxels = Voxels(grid, semantics, state, probability)
    return Result(1_700_000_000_123_456_789, pose, voxels, Costmap((99.0, -51.0), 0.2, cells, cells), ())


@pytest.fixture(scope="module")
def sent():
    """Every output of the small result, after a trip through CDR, for a base frame 0.3 m over the ground."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(voxels_definition(), VOXELS_TYPE))
    messages = ResultMessages(lambda kind, **fields: store.types[kind](**fields), base_height=0.3)
    return {
        output: store.deserialize_cdr(store.serialize_cdr(message, kind), kind)
        for output, kind in OUTPUTS.items()
        if (message := messages.build(output, small_result())) is not None
    }


def test_voxels_come_back_in_the_ego_frame(sent):
    result = small_result()
    voxels, stamp_ns, world_from_ego = read_voxels(sent["voxels"])
    assert (voxels.grid, stamp_ns) == (result.voxels.grid, result.stamp_ns)
    assert sent["voxels"].origin.z == pytest.approx(-1.3)
    np.testing.assert_allclose(world_from_ego, result.world_from_ego, atol=1e-9)
    np.testing.assert_array_equal(voxels.semantics, result.voxels.semantics)
    np.testing.assert_array_equal(voxels.state, result.voxels.state)
    np.testing.assert_allclose(voxels.probability, result.voxels.probability, atol=0.51 / 255)


def test_a_short_voxels_message_is_refused(sent, monkeypatch):
    monkeypatch.setattr(sent["voxels"], "state", sent["voxels"].state[1:])
    with pytest.raises(InputError, match="240 voxels"):
        read_voxels(sent["voxels"])


def test_the_cloud_holds_each_occupied_voxel_with_its_colour(sent):
    cloud = sent["voxel_cloud"]
    assert [field.name for field in cloud.fields] == ["x", "y", "z", "rgb", "label"]
    assert (cloud.header.frame_id, cloud.width) == ("base_link", 1)
    assert cloud.data[:12].view("<f4") == pytest.approx([1.0, -0.6, 0.1], abs=1e-6)
    assert list(cloud.data[14:11:-1]) == list(COLOURS[Label.CAR])
    assert cloud.data[16] == Label.CAR


def test_grids_and_obstacles_are_axis_aligned_in_the_world(sent):
    grid = sent["traversability"]
    assert (grid.header.frame_id, grid.info.width, grid.info.height) == ("odom", 5, 3)
    assert (grid.info.origin.position.x, grid.info.origin.orientation.w) == (99.0, 1.0)
    assert (grid.data[0], grid.data[2 * 5 + 4]) == (-1, 100)
    assert sent["obstacles"].data.view("<f4") == pytest.approx([99.9, -50.5, 3.3])
    assert "fine_voxels" not in sent
