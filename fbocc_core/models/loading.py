"""From the config to a predictor that is ready to run."""

from pathlib import Path

from fbocc_core.config import Config
from fbocc_core.models.averaging import AveragingPredictor
from fbocc_core.models.device import choose_device, choose_dtype, keep_freed_memory
from fbocc_core.models.interface import Predictor
from fbocc_core.models.predictor import NetworkPredictor
from fbocc_core.models.weights import load_weights


def load_predictor(config: Config) -> Predictor | None:
    settings = config.model
    if settings.weights == "none":
        return None
    keep_freed_memory()
    device = choose_device(settings.device)
    dtype, members = choose_dtype(settings.precision, device), []
    for name in (settings.weights, *settings.ensemble):
        network, card = load_weights(name)
        card.architecture.check_fits(config.grid.build())
        title, may_clear = f"{Path(name).name} ({card.origin})", "cameras" in card.validated_for
        members.append(
            NetworkPredictor(
                network.freeze(dtype).to(device), title, may_clear, device, dtype, settings.backward_cameras
            )
        )
    return (
        AveragingPredictor(members, settings.augment) if settings.augment or settings.ensemble else members[0]
    )
