"""FB-OCC R50 and an exported file in the node, over real DDS, against the offline pipeline."""

import numpy as np
import pytest

pytest.importorskip("fbocc_ros.msg", reason="needs ROS 2 and the built package: run `make parity`")

from published import key_frames
from test_node_matches_offline import rig_of

from fbocc_core.config import Config
from fbocc_core.pipeline import Pipeline
from fbocc_core.sources.result_messages import read_voxels


@pytest.fixture
def onnx_file(tmp_path):
    from fbocc_core.models.exported.writing import export

    (tmp_path / "compact.onnx").write_bytes(export("bundled", Config().grid.build())[0])
    return tmp_path / "compact.onnx"


@pytest.mark.slow
@pytest.mark.parametrize("weights", ["r50_file", "onnx_file"])
def test_the_node_gives_the_offline_grids(bench, shared, request, weights):
    settings = {"grid": {"range": 40.0}, "mapping": {"timeout": 25.0}}
    settings |= {"model": {"weights": str(request.getfixturevalue(weights)), "precision": "fp32"}}
    frames = key_frames(shared, 2)
    results = list(map(Pipeline.from_config(Config.model_validate(settings)).step, frames))
    bench.listen("voxels")
    bench.start(sensors=rig_of(frames[0]), **settings)
    bench.connect(frames[0])
    for frame, expected in zip(frames, results, strict=True):
        bench.send(frame)
        got, _, world_from_ego = read_voxels(bench.stamped("voxels", expected.stamp_ns))
        np.testing.assert_allclose(world_from_ego, expected.world_from_ego, atol=1e-6)
        assert np.mean(got.semantics == expected.voxels.semantics) > 0.995
