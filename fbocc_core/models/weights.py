"""Weights files: safetensors that say what they are."""

from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from fbocc_core.classes import NAMES
from fbocc_core.errors import InputError
from fbocc_core.frame import SensorSet
from fbocc_core.models.architecture import Architecture
from fbocc_core.models.network import Network

BUNDLED = Path(__file__).with_name("compact.safetensors")
_KEY = "fbocc"


class Card(BaseModel):
    format_version: Literal[1] = 1
    architecture: Architecture  # with the grid and the preprocessing
    classes: tuple[str, ...] = NAMES
    origin: str
    licence: str
    validated_for: tuple[SensorSet, ...] = ()


def serialise(network: Network, card: Card) -> bytes:
    """Matrices are stored as float16, which halves the file and is finer than the bfloat16 they run in."""
    tensors = {
        name: (value.half() if value.ndim > 1 else value).cpu().contiguous()
        for name, value in network.state_dict().items()
    }
    return save(tensors, {_KEY: card.model_dump_json()})


def load_weights(name: str) -> tuple[Network, Card]:
    """`name` is a path, or "bundled"."""
    path = BUNDLED if name == "bundled" else Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"There is no weights file {path}. Give a .safetensors file, 'bundled' or 'none'.")
    try:
        with safe_open(path, "pt") as file:
            text, names = (file.metadata() or {}).get(_KEY), file.keys()
            tensors = {name: file.get_tensor(name) for name in names} if text else {}
    except SafetensorError as error:
        raise InputError(
            f"{path} is not a whole safetensors file ({error}). Give one that `fbocc train` wrote."
        ) from None
    if not text:
        raise InputError(f"{path} does not describe an fbocc network. Give a file that `fbocc train` wrote.")
    try:
        card = Card.model_validate_json(text)
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"]))
        raise InputError(
            f"{path} is damaged or needs a newer fbocc: its '{field}' is not understood."
        ) from None
    if card.classes != NAMES:
        raise InputError(f"{path} has other classes than Occ3D's, and only those are supported.")
    if broken := [name for name, tensor in tensors.items() if not torch.isfinite(tensor).all()]:
        raise InputError(f"{path} is damaged: '{broken[0]}' is not finite. Train or copy it again.")
    network = Network(card.architecture)
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"{path} does not hold the network that it describes. {error}") from None
    return network, card
