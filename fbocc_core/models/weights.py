"""Weights files: safetensors that say what they are."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import nn

from fbocc_core.errors import InputError
from fbocc_core.models.card import KEY, Card, R50Card, read_card
from fbocc_core.models.network import Network
from fbocc_core.models.r50.network import R50

BUNDLED = Path(__file__).with_name("compact.safetensors")


def serialise(network: nn.Module, card: Card | R50Card) -> bytes:
    """Our matrices are stored as float16, which halves the file and is finer than the bfloat16 they run in.

    The published ones stay exact.
    """
    tensors = {
        name: (value.half() if value.ndim > 1 and isinstance(card, Card) else value).cpu().contiguous()
        for name, value in network.state_dict().items()
    }
    return save(tensors, {KEY: card.model_dump_json()})


def locate(name: str) -> Path:
    """`name` is a path, or "bundled"."""
    path = BUNDLED if name == "bundled" else Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"There is no weights file {path}. Give a .safetensors file, 'bundled' or 'none'.")
    return path


def is_onnx(name: str) -> bool:
    return name.lower().endswith(".onnx")


def load_network(name: str) -> tuple[Network | R50, Card | R50Card]:
    path = locate(name)
    if path.suffix.lower() == ".pth":
        raise InputError(f"{path} is a torch checkpoint. If FB-OCC R50's, run `fbocc import-weights` on it.")
    if is_onnx(name):
        raise InputError(f"{path} runs only as it is. To train, average or export, give its weights file.")
    try:
        with safe_open(path, "pt") as file:
            card, names = read_card((file.metadata() or {}).get(KEY), path), file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
    except SafetensorError as error:
        raise InputError(
            f"{path} is not a whole safetensors file ({error}). Give one that `fbocc train` wrote."
        ) from None
    if broken := [
        name for name, tensor in tensors.items() if not torch.isfinite(tensor.sum(dtype=torch.float32))
    ]:
        raise InputError(f"{path} is damaged: '{broken[0]}' is not finite. Train or copy it again.")
    network = Network(card.architecture) if isinstance(card, Card) else R50()
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise InputError(f"{path} does not hold the network that it describes. {error}") from None
    return network, card


def load_weights(name: str) -> tuple[Network, Card]:
    """One of our own networks, which can be trained and averaged."""
    network, card = load_network(name)
    if not (isinstance(network, Network) and isinstance(card, Card)):
        raise InputError(f"{name} is FB-OCC R50, which runs only as it is: no training, ensemble or augment.")
    return network, card
