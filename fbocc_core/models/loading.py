"""From the config to a predictor that is ready to run."""

from pathlib import Path
from typing import Any

import torch

from fbocc_core.allocator import keep_freed_memory
from fbocc_core.config import Config
from fbocc_core.models.averaging import AveragingPredictor
from fbocc_core.models.card import Card, R50Card
from fbocc_core.models.cuda_graph import Replay
from fbocc_core.models.device import choose_device, choose_dtype
from fbocc_core.models.exported.predictor import GraphPredictor
from fbocc_core.models.int8 import Int8ResNet, in_int8, int8_runs
from fbocc_core.models.interface import Predictor
from fbocc_core.models.network import Network
from fbocc_core.models.onednn import fuse, onednn_runs, pack_linears
from fbocc_core.models.predictor import NetworkPredictor
from fbocc_core.models.r50.predictor import R50Predictor
from fbocc_core.models.r50.speed import freeze
from fbocc_core.models.weights import is_onnx, load_network, load_weights, locate


def load_predictor(config: Config) -> Predictor | None:
    settings = config.model
    if settings.weights == "none":
        return None
    keep_freed_memory()
    names = (settings.weights, *settings.ensemble)
    if settings.augment or settings.ensemble:
        members = [_own_predictor(name, *load_weights(name), config) for name in names]
        return AveragingPredictor(members, settings.augment)
    if is_onnx(settings.weights):
        return _onnx_predictor(config)
    network, card = load_network(settings.weights)
    identity, (device, dtype) = _identity(settings.weights, card, config), _hardware(config)
    if not isinstance(network, Network):
        return R50Predictor(freeze(network, device, dtype), *identity, device)
    if device.type == "cuda" and not network.architecture.volumetric:  # a sparse decoder's sizes vary
        return GraphPredictor(
            Replay(network, device, dtype), network.architecture, *identity, settings.backward_cameras
        )
    return _own_predictor(settings.weights, network, card, config)


def _own_predictor(name: str, network: Network, card: Card | R50Card, config: Config) -> NetworkPredictor:
    identity, (device, dtype) = _identity(name, card, config), _hardware(config)
    shallow = network.architecture.backbone_stages == 2  # rounding adds up with depth
    int8 = config.model.precision == "auto" and device.type == "cpu" and shallow and int8_runs()
    if int8:
        encoder: Any = network.cameras.encoder
        encoder.backbone = Int8ResNet(encoder.backbone, dtype)
    frozen = network.freeze(dtype).to(device)
    if device.type == "cpu" and onednn_runs(dtype):
        pack_linears(fuse(frozen, dtype, in_int8 if int8 and dtype == torch.float32 else None))
    return NetworkPredictor(frozen, *identity, device, dtype, config.model.backward_cameras)


def _onnx_predictor(config: Config) -> Predictor:
    from fbocc_core.models.exported.running import Session  # an extra

    settings = config.model
    session = Session(locate(settings.weights), settings, config.grid.build())
    name, may_clear = _identity(settings.weights, session.card, config)
    name = f"{name} on {session.provider}"
    if isinstance(session.card, R50Card):
        return R50Predictor(session.run_r50, name, may_clear, torch.device("cpu"))
    return GraphPredictor(session.run, session.card.architecture, name, may_clear, settings.backward_cameras)


def _identity(name: str, card: Card | R50Card, config: Config) -> tuple[str, bool]:
    """A predictor's name and whether cameras may clear, for weights that fit the config."""
    card.check_fits(config.grid.build())
    return f"{Path(name).name} ({card.origin})", "cameras" in card.validated_for


def _hardware(config: Config) -> tuple[torch.device, torch.dtype]:
    device = choose_device(config.model.device)
    return device, choose_dtype(config.model.precision, device)
