from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from simulated import IMAGE_SIZE, frames, small_config
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from fbocc_core.config import Config
from fbocc_core.config.loading import load_config
from fbocc_core.geometry.grid import Grid
from fbocc_core.geometry.poses import from_euler, transform
from fbocc_core.mapping.evidence import Evidence
from fbocc_core.mapping.prepare import prepare
from fbocc_core.models import blocks, resnet
from fbocc_core.models.architecture import PRESETS
from fbocc_core.models.cameras import forward_projection
from fbocc_core.models.history import warp_table
from fbocc_core.models.inputs import encode, stack
from fbocc_core.models.int8 import Int8Conv, Int8ResNet, int8_runs
from fbocc_core.models.loading import load_predictor
from fbocc_core.models.network import Network
from fbocc_core.models.observation import decode_photos
from fbocc_core.models.predictor import NetworkPredictor
from fbocc_core.models.projection_tables import projection_tables
from fbocc_core.models.sparse import Sites, SparseConv
from fbocc_core.models.sums import weighted_sums
from fbocc_core.models.weights import Card, load_weights, serialise
from fbocc_core.offline import runner
from fbocc_core.pipeline import Pipeline

COMPACT, GRID = PRESETS["compact"], small_config().grid.build()
SMALL_FULL = PRESETS["full"].model_copy(
    update={"backbone": "resnet18", "image_size": IMAGE_SIZE, "width": 16}
)


def measure(frame, grid=GRID):
    return Evidence(grid, Config()).update(prepare(frame, Config()), frame.world_from_ego, frame.stamp_ns)


def inputs_of(frame, architecture=COMPACT):
    return encode(measure(frame), decode_photos(frame, IMAGE_SIZE), architecture)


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
        return decoded.occupancy, decoded.classes.hits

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
    glance = partial(
        network.glance, decode_photos(frame, IMAGE_SIZE), Grid()
    )  # on this thread, to be counted
    with FlopCounterMode(display=False) as counter:
        network.decode(
            network.encode(frame, frame.world_from_ego, measure(frame, Grid()), glance, history)[0]
        )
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
    tables = projection_tables(decode_photos(frames()[0], IMAGE_SIZE), GRID, COMPACT, ("camera_2",))
    assert set(tables.query_cameras) == {2}


def test_history_is_fetched_from_where_the_place_was():
    warp = warp_table(GRID, COMPACT, from_euler((1.6, 0, 0.7), yaw=np.pi / 2), seconds=0.1, pose_sigma=0)
    # The cell at (2.0, 0.4) now was at (1.2, 2.0).
    assert divmod(warp.cells.view(32, 32)[18, 16].item(), 32) == (17, 18)
    assert warp.trust.view(32, 32)[18, 16] == 1
    assert warp.trust.view(32, 32)[18, 0] == 0
    assert not warp_table(GRID, COMPACT, np.eye(4), seconds=2.5, pose_sigma=0).trust.any()


@pytest.mark.gpu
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
        weighted_sums(blocks.rows(picture), *blocks.bilinear_corners(row, column, 6, 10)),
        blocks.rows(expected),
    )
    torch.testing.assert_close(resnet.max_pool(picture), functional.max_pool2d(picture, 3, 2, 1))


@pytest.mark.parametrize("architecture", [COMPACT, SMALL_FULL], ids=["compact", "full"])
def test_the_cpu_kernels_match_the_tensor_code_that_a_gpu_runs(architecture):
    network, inputs = predictor(architecture).network, inputs_of(frames()[0], architecture)
    torch.nn.init.normal_(network.cameras.backward_projection.sampling.weight, std=2.0)

    def outputs():
        encoded = network.encode(inputs)
        decoded = network.decode(encoded)
        return encoded.cameras.volume, decoded.classes.best(decoded.occupancy > -2), decoded

    plain_volume, plain_classes, _ = outputs()  # with gradients on, no kernel is used
    with torch.no_grad():
        volume, classes, decoded = outputs()
        torch.testing.assert_close(volume, plain_volume, atol=1e-4, rtol=1e-4)
        assert (classes == plain_classes).float().mean() > 0.999 and len(classes.unique()) > 2
        wanted = (decoded.occupancy > -2).flatten().nonzero()[:, 0]
        assert (decoded.classes.at(wanted).argmax(1) == classes.flatten()[wanted]).float().mean() > 0.999


def test_the_gradient_of_weighted_sums_matches_torchs():
    generator = torch.Generator().manual_seed(0)
    table, weights = (torch.rand(*shape, generator=generator).requires_grad_() for shape in ((7, 5), (9,)))
    index, counts = torch.randint(7, (9,), generator=generator), torch.tensor([0, 4, 0, 2, 3])
    plain = torch.zeros(5, 5).index_add(0, torch.repeat_interleave(counts), table[index] * weights[:, None])
    ours, theirs = (
        torch.autograd.grad(sums.square().sum(), (table, weights))
        for sums in (weighted_sums(table, index, weights, counts), plain)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("preset", ["compact", "full"])
@pytest.mark.parametrize(("precision", "share"), [("fp32", 0.999), ("auto", 0.97)])
def test_the_fused_layers_give_the_plain_networks_grid(tmp_path, preset, precision, share):
    weights, frame = "bundled", frames()[0]
    if preset == "full":
        card, weights = Card(architecture=SMALL_FULL, origin="random", licence="none"), str(tmp_path / "full")
        (tmp_path / "full").write_bytes(serialise(predictor(SMALL_FULL).network, card))
    config = load_config(None, {"model.precision": precision, "model.weights": weights})
    plain = NetworkPredictor(load_weights(weights)[0].eval(), "", False, torch.device("cpu"), torch.float32)
    expected, got = (each.predict(frame, measure(frame), None)[0] for each in (plain, load_predictor(config)))
    assert np.abs(got.probability - expected.probability).mean() < 1 - share
    assert (got.classes == expected.classes).mean() > share


@pytest.mark.skipif(not int8_runs(), reason="it needs AVX2 and a recent torch")
def test_the_backbone_in_int8_stays_near_float32():
    encoder, images = load_weights("bundled")[0].cameras.encoder, inputs_of(frames()[0]).images
    normalised = ((images.flatten(2) - encoder.mean) / encoder.std).view(images.shape).movedim(-1, 1)
    with torch.no_grad():
        for exact, coded in zip(
            encoder.backbone(normalised), Int8ResNet(encoder.backbone, torch.float32)(normalised), strict=True
        ):
            assert (coded - exact).norm() < 0.2 * exact.norm()


@pytest.mark.skipif(not int8_runs(), reason="it needs AVX2 and a recent torch")
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("relu", [False, True])
@torch.inference_mode()
def test_a_convolution_in_int8_stays_near_float32_over_any_range(stride, relu):
    torch.manual_seed(0)
    layer, noise = blocks.conv(2, 32, 32, stride=stride), torch.randn(1, 9, 14, 32).movedim(-1, 1)
    coded = Int8Conv(layer, relu)
    for x in (noise, noise.relu(), 1000 * noise + 500, -noise.abs() - 1, noise.abs() + 1, 0 * noise):
        for plus in (None, torch.randn_like(layer(x))):
            exact = layer(x) + (0 if plus is None else plus)
            assert (coded(x, plus) - (exact.relu() if relu else exact)).norm() < 0.03 * exact.norm()


def test_overlapping_frames_give_what_single_steps_do():
    pipeline, overlapped = Pipeline.from_config(small_config()), []
    single = [pipeline.step(frame) for frame in frames()]
    pipeline.reset()
    runner.run(frames(), pipeline, [lambda _, result: overlapped.append(result)])
    for one, other in zip(single, overlapped, strict=True):
        assert np.abs(one.voxels.probability - other.voxels.probability).mean() < 0.002
        assert (one.voxels.semantics == other.voxels.semantics).mean() > 0.998
