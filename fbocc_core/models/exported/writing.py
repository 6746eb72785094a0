"""From a weights file to an ONNX model."""

import logging
import warnings
from dataclasses import replace

import numpy as np
import onnx
import onnxscript  # noqa: F401  torch needs it, and this import names the missing extra
import torch

from fbocc_core.geometry.grid import Grid
from fbocc_core.mapping.rehearsal import rehearsal_frames
from fbocc_core.models.card import KEY
from fbocc_core.models.exported.feeds import OWN_AXES, R50_AXES, own_feed, r50_feed
from fbocc_core.models.exported.graphs import OwnGraph, R50Graph
from fbocc_core.models.inputs import encode
from fbocc_core.models.network import Network
from fbocc_core.models.observation import decode_photos
from fbocc_core.models.r50.inputs import encode as encode_r50
from fbocc_core.models.weights import load_network
from fbocc_core.result import Measurement, Scan

OPSET = 18


def export(weights: str, grid: Grid) -> tuple[bytes, str]:
    """The file's content, and its licence."""
    network, card = load_network(weights)
    card.check_fits(grid)
    frame = next(rehearsal_frames())
    frame = replace(frame, cameras=frame.cameras * 5)  # torch takes an axis of size 1 for a fixed one
    graph: OwnGraph | R50Graph
    if isinstance(network, Network):
        architecture, scan = network.architecture, Scan(np.zeros(3), frame.lidars[0].points)
        measurement = Measurement(grid, (scan,), np.zeros(grid.shape, np.uint8))
        inputs = encode(measurement, decode_photos(frame, architecture.image_size), architecture)
        graph, feed, axes = OwnGraph(network), own_feed(inputs, (), architecture), OWN_AXES
    else:
        graph, axes = R50Graph(network), R50_AXES
        feed = r50_feed(encode_r50(frame.cameras, np.eye(4)), None)
    varying = {name: axes[name] for name in axes if len(feed[name]) > 1}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    logging.getLogger("onnx_ir").setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            graph.eval(),
            (),
            kwargs={"feed": feed},
            input_names=list(feed),
            output_names=graph.outputs,
            dynamic_shapes={"feed": {name: varying.get(name) for name in feed}},
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for part in (model.graph, *model.graph.node):
        del part.metadata_props[:]  # stack traces, with this machine's paths
    onnx.helper.set_model_props(model, {KEY: card.model_dump_json()})
    return model.SerializeToString(), card.licence
