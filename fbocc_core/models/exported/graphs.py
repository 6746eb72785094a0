"""Each network from a feed to whole grids and new history, in tensor operations alone."""

import torch
from torch import Tensor, nn

from fbocc_core.models.exported.feeds import Feed
from fbocc_core.models.history import Past, Warp
from fbocc_core.models.inputs import Inputs
from fbocc_core.models.network import Network
from fbocc_core.models.r50.inputs import Inputs as R50Inputs
from fbocc_core.models.r50.network import R50, Verdict
from fbocc_core.models.r50.sizes import SLOTS


class OwnGraph(nn.Module):
    outputs: tuple[str, ...] = ("probability", "classes", "memory")

    def __init__(self, network: Network, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.network = network.freeze(dtype)

    def forward(self, feed: Feed) -> tuple[Tensor, ...]:
        inputs, slots = (
            Inputs(*(feed[name] for name in Inputs._fields)),
            self.network.architecture.past_frames,
        )
        gain = slots / feed["past_count"].clamp(min=1)
        pasts = [
            Past(feed[f"past_{slot}"], Warp(feed[f"past_{slot}_cells"], feed[f"past_{slot}_trust"]), gain)
            for slot in range(slots)
        ]
        encoded = self.network.encode(inputs, pasts)
        probability, classes = self.network.decode(encoded).verdict(inputs.state)
        return probability[0], classes[0].int(), encoded.memory


class R50Graph(nn.Module):
    outputs: tuple[str, ...] = (*Verdict._fields, *(f"memory_{slot}" for slot in range(SLOTS + 1)))

    def __init__(self, network: R50) -> None:
        super().__init__()
        self.network = network

    def forward(self, feed: Feed) -> tuple[Tensor, ...]:
        inputs = R50Inputs(*(feed[name] for name in R50Inputs._fields))
        present = self.network.perceive(inputs)
        past = (torch.where(feed["first"], present, feed[f"past_{slot}"]) for slot in range(SLOTS))
        verdict, volumes = self.network.conclude(inputs, present, past, keep=True)
        return *verdict, *volumes
