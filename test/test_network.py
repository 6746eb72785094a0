from dataclasses import replace

import numpy as np
import pytest
import torch
from simulated import IMAGE_SIZE, frames, small_config
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from fbocc_core.config import Config
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import from_euler, transform
from fbocc_core.mapping.evidence import Evidence
from fbocc_core.mapping.prepare import prepare
from fbocc_core.models import blocks, resnet
from fbocc_core.models.architecture import PRESETS
from fbocc_core.models.cameras import forward_projection
from fbocc_core.models.history import warp_table
from fbocc_core.models.inputs import encode, stack
from fbocc_core.models.network import Network
from fbocc_core.models.observation import decode_photos
from fbocc_core.models.point_features import point_features
from fbocc_core.models.predictor import NetworkPredictor
from fbocc_core.models.selection import select
from fbocc_core.models.sparse import Sites, SparseConv
from fbocc_core.result import Scan

COMPACT, GRID = PRESETS["compact"], small_config().grid.build()
SMALL_FULL = PRESETS["full"].model_copy(
    update={"backbone": "resnet18", "image_size": IMAGE_SIZE, "width": 16}
)


def measure(frame, grid=GRID):
    return Evidence(grid, Config()).update(prepare(frame, Config()), frame.world_from_ego, frame.stamp_ns)


def inputs_of(frame, architecture=COMPACT, **options):
    return encode(measure(frame), decode_photos(frame, IMAGE_SIZE), architecture, **options)


def predictor(architecture):
    torch.manual_seed(0)
    network = Network(architecture)
    torch.nn.init.normal_(network.history.expand.weight, std=0.3)  # it starts at 0
    return NetworkPredictor(network.eval(), "random", False, torch.device("cpu"), torch.float32)


@pytest.mark.parametrize("architecture", [COMPACT, SMALL_FULL], ids=["compact", "full"])
def test_a_network_is_a_pure_function_that_uses_every_input(architecture):
    network, (first, second, _) = predictor(architecture), frames()

    def chances(frame, history=None):
        return network.predict(frame, measure(frame), history)[0].probability

    history = network.predict(first, measure(first), None)[1]
    np.testing.assert_array_equal(chances(second, history), chances(second, history))
    plain = chances(second)
    for other in (
        chances(second, history),
        chances(second.showing("lidar")),
        chances(second.showing("cameras")),
    ):
        assert np.isfinite(other).all()
        assert np.abs(other - plain).max() > 1e-3
    np.testing.assert_allclose(chances(replace(second, pose_sigma=9.0), history), plain, atol=1e-5)


def test_the_order_of_the_cameras_changes_no_occupancy():
    network, frame = predictor(COMPACT), frames()[0]
    results = [
        network.predict(each, measure(frame), None)[0]
        for each in (frame, replace(frame, cameras=frame.cameras[::-1]))
    ]
    np.testing.assert_allclose(results[0].probability, results[1].probability, atol=1e-5)


@pytest.mark.parametrize("architecture", [COMPACT, SMALL_FULL], ids=["compact", "full"])
def test_a_batch_of_unlike_rigs_gives_what_its_frames_give_alone(architecture):
    network, (first, second, third) = predictor(architecture).network, frames()
    singles = [
        inputs_of(each, architecture)
        for each in (first, second.showing("lidar"), replace(third, cameras=third.cameras[1:]))
    ]

    @torch.no_grad()
    def outputs(inputs):
        encoded = network.encode(inputs)
        decoded = network.decode(encoded)
        return decoded.occupancy, network.classify(encoded, decoded, torch.zeros(0, dtype=torch.long))

    for together, alone in zip(
        outputs(stack(singles, architecture)), zip(*map(outputs, singles), strict=True), strict=True
    ):
        torch.testing.assert_close(together, torch.cat(alone), atol=1e-4, rtol=1e-4)


def test_freezing_changes_nothing():
    network, frame = predictor(COMPACT), frames()[0]
    network.network.train().decode(network.network.encode(inputs_of(frame)))  # moves the norms' statistics
    network.network.eval()
    before = network.predict(frame, measure(frame), None)[0]
    network.network.freeze(torch.float32)
    np.testing.assert_allclose(
        network.predict(frame, measure(frame), None)[0].probability, before.probability, atol=1e-4
    )


def test_compact_keeps_to_its_budget_with_six_cameras():
    network, frame = predictor(COMPACT), replace(frames()[1], cameras=frames()[1].cameras * 2)
    history = network.predict(frames()[0], measure(frames()[0], Grid()), None)[1]
    with FlopCounterMode(display=False) as counter:
        network.predict(frame, measure(frame, Grid()), history)
    assert 8e9 < counter.get_total_flops() < 13e9


def test_forward_projection_matches_a_plain_sum():
    photos, inputs = decode_photos(frames()[0], IMAGE_SIZE), inputs_of(frames()[0])
    count = len(photos) * 12 * 24
    context, depth = torch.rand(count, 4), torch.rand(count, COMPACT.depth_bins)
    expected = np.zeros((32, 32, 4, 4))
    for number, photo in enumerate(photos):
        for pixel, ray in enumerate(photo.lens.resized(24, 12).pixel_rays().reshape(-1, 3), number * 288):
            places = transform(photo.ego_from_camera, ray * COMPACT.bin_distances()[:, None])
            for cell, chance in zip(
                (places - GRID.origin) // (0.8, 0.8, 1.6), depth[pixel].tolist(), strict=True
            ):
                if (cell >= 0).all() and (cell < (32, 32, 4)).all():
                    expected[tuple(cell.astype(int))] += chance * context[pixel].numpy()
    actual = forward_projection(context, depth, inputs).numpy()
    assert np.isclose(actual, expected.reshape(-1, 4), atol=1e-3).mean() > 0.999


def test_backward_projection_does_not_see_through_walls():
    inputs, project = inputs_of(frames()[0]), predictor(COMPACT).network.cameras.backward_projection
    wall = functional.one_hot(torch.full((3 * 288,), 12), COMPACT.depth_bins).float()
    seen = project(torch.zeros(32 * 32 * 4, 16), torch.ones(3 * 288, 16), wall, inputs)[:, 0] > 0
    cells = torch.repeat_interleave(inputs.query_counts)
    at_the_wall = torch.zeros_like(seen).index_fill(
        0, cells[(inputs.query_places[:, 2] - 12).abs() < 1.5], True
    )
    assert at_the_wall.any()
    assert torch.equal(seen, at_the_wall)


def test_backward_projection_can_be_limited_to_chosen_cameras():
    assert inputs_of(frames()[0], backward_cameras=("camera_2",)).query_cameras.unique().tolist() == [2]


def test_point_features_match_numpy():
    points = np.random.default_rng(0).uniform(-1.5, 1.5, (4000, 3)).astype(np.float32)
    hits = point_features((Scan(np.zeros(3), points),), GRID, use_intensity=False)
    flat, inside = GRID.locate(points)
    assert sorted(hits.voxels) == sorted(set(flat))
    for voxel, features, centroid in zip(hits.voxels, hits.features, hits.centroids, strict=True):
        own = points[inside][flat == voxel]
        np.testing.assert_allclose(centroid, own.mean(0), atol=1e-5)
        top = (own[:, 2].max() + 1) / 0.4 % 1
        np.testing.assert_allclose(features[[0, 2]], (0.7 + 0.3 * np.log(len(own)), 2 * top - 1), atol=1e-4)


def test_history_is_fetched_from_where_the_place_was():
    warp = warp_table(GRID, COMPACT, from_euler((1.6, 0, 0.7), yaw=np.pi / 2), seconds=0.1, pose_sigma=0)
    # The cell at (2.0, 0.4) now was at (1.2, 2.0).
    assert divmod(warp.cells.view(32, 32)[18, 16].item(), 32) == (17, 18)
    assert warp.trust.view(32, 32)[18, 16] == 1
    assert warp.trust.view(32, 32)[18, 0] == 0
    assert not warp_table(GRID, COMPACT, np.eye(4), seconds=2.5, pose_sigma=0).trust.any()


@pytest.mark.parametrize("form", ["gather", "spconv"])
def test_sparse_convolution_equals_the_dense_and_masked_form(form):
    if form == "spconv":
        pytest.importorskip("spconv.pytorch", reason="the spconv extra is not installed")
    torch.manual_seed(0)
    device, threads = "cuda" if torch.cuda.is_available() else "cpu", torch.get_num_threads()
    layer, sites = SparseConv(8).to(device), Sites(torch.rand(2, 9, 7, 5, device=device) < 0.3)
    features = torch.randn(len(sites.flat), 8, device=device)
    torch.set_num_threads(1)  # spconv's CPU build is wrong on more
    try:
        with torch.no_grad():
            torch.testing.assert_close(
                layer(features, sites, form), layer(features, sites, "dense"), atol=2e-3, rtol=0
            )
    finally:
        torch.set_num_threads(threads)


def test_our_sampling_and_pooling_match_torchs():
    picture, places = torch.rand(1, 3, 6, 10), torch.rand(40, 2) * 2.4 - 1.2
    row, column = (places[:, 1] + 1) * 2.5, (places[:, 0] + 1) * 4.5
    expected = functional.grid_sample(picture, places[None, None], padding_mode="border", align_corners=True)
    torch.testing.assert_close(
        blocks.weighted_sums(blocks.rows(picture), *blocks.bilinear_corners(row, column, 6, 10)),
        blocks.rows(expected),
    )
    torch.testing.assert_close(resnet._max_pool(picture), functional.max_pool2d(picture, 3, 2, 1))


def test_guesses_share_a_class_only_away_from_measured_things():
    rng = np.random.default_rng(0)
    state = rng.choice(3, (12, 10, 4), p=(0.3, 0.04, 0.66)).astype(np.uint8)
    wanted, hits = (rng.random(state.shape) < 0.6) | (state == 1), np.flatnonzero(state == 1)[::2].copy()
    others, voxels, answers = select(wanted, state, hits)
    assert sorted(voxels) == np.flatnonzero(wanted).tolist()
    own, asked = (
        np.array(np.unravel_index(each, state.shape)).T for each in (voxels, np.r_[hits, others][answers])
    )
    assert (own // (2, 2, 1) == asked // (2, 2, 1)).all()
    measured = (state == 1).reshape(6, 2, 5, 2, 4).any(axis=(1, 3, 4))[own[:, 0] // 2, own[:, 1] // 2]
    assert (own == asked)[measured].all()
    assert len(np.unique(answers[~measured])) == len(np.unique(own[~measured] // (2, 2, 1), axis=0))
