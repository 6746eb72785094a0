"""Choosing where, and how precisely, a network runs."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from fbocc_core.errors import InputError

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"torch finds no GPU '{name}'. Install a CUDA build of torch, or use the device 'cpu'."
        )
    return device


def choose_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision != "auto":
        return _DTYPES[precision]
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    # Without these instructions bfloat16 is emulated, and slower than float32.
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def large_empty(shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
    """NumPy asks for huge pages, which come faster, and its freed blocks fit the next of the same size."""
    return torch.from_numpy(np.empty(math.prod(shape) * dtype.itemsize, np.uint8)).view(dtype).view(*shape)
