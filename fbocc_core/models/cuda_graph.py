"""A network's whole frame as one CUDA graph: its few hundred small kernels then cost one launch."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from fbocc_core.models.exported.feeds import OWN_AXES, Feed
from fbocc_core.models.exported.graphs import OwnGraph
from fbocc_core.models.network import Network

_HEADROOM = 1.5
# Room for most rigs from the start, so that the warm-up's recording serves the first live frame too.
_USUAL_LENGTHS = {"cameras": 8, "hits": 30_000, "queries": 60_000, "entries": 110_000}


class Replay:
    """Runs feeds through tensors of fixed sizes, which grow when a feed does not fit.

    On any other device it runs the same code without recording it, which is how it is tested there.
    """

    def __init__(self, network: Network, device: torch.device, dtype: torch.dtype) -> None:
        self._graph, self._device, self._dtype = OwnGraph(network, dtype).to(device), device, dtype
        self._inputs: Feed = {}
        self._run: Callable[[], tuple[Tensor, ...]] = self._forward

    @torch.inference_mode()
    def __call__(self, feed: Feed) -> list[Tensor]:
        fits = bool(self._inputs) and all(len(feed[name]) <= len(self._inputs[name]) for name in OWN_AXES)
        if not fits:
            self._inputs = {name: self._room_for(name, tensor) for name, tensor in feed.items()}
        for name, tensor in feed.items():
            # The last row repeats. No count refers to those rows, and a hit that repeats counts once.
            fixed = self._inputs[name]
            fixed[: len(tensor)].copy_(tensor, non_blocking=True)
            if len(tensor) < len(fixed):
                fixed[len(tensor) :] = fixed[len(tensor) - 1]
        if not fits and self._device.type == "cuda":
            self._run = _recorded(self._forward, self._device)
        return [output.clone() for output in self._run()]  # the next run overwrites them

    def _room_for(self, name: str, tensor: Tensor) -> Tensor:
        length = len(tensor)
        if name in OWN_AXES:
            usual = _USUAL_LENGTHS[OWN_AXES[name][0]]
            length = max(math.ceil(_HEADROOM * length), usual, len(self._inputs.get(name, ())))
        return torch.empty(length, *tensor.shape[1:], dtype=tensor.dtype, device=self._device)

    def _forward(self) -> tuple[Tensor, ...]:
        halved = self._dtype != torch.float32
        with torch.autocast(self._device.type, self._dtype, halved, cache_enabled=False):
            return self._graph(self._inputs)


def _recorded(
    forward: Callable[[], tuple[Tensor, ...]], device: torch.device
) -> Callable[[], tuple[Tensor, ...]]:
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
    side.wait_stream(torch.cuda.current_stream(device))
    with torch.cuda.device(device), torch.cuda.stream(side):
        for _ in range(2):  # the libraries set themselves up, which cannot be recorded
            forward()
    torch.cuda.current_stream(device).wait_stream(side)
    with torch.cuda.device(device), torch.cuda.graph(graph, stream=side, capture_error_mode="thread_local"):
        outputs = forward()

    def replay() -> tuple[Tensor, ...]:
        with torch.cuda.device(device):
            graph.replay()
        return outputs

    return replay
