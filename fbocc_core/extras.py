"""What to tell someone who lacks an optional dependency."""

import shlex
import sys

MODULES = {  # of each extra. pip knows each by the same name
    "sim": ("embreex",),
    "train": ("lightning", "tensorboard", "huggingface_hub", "embreex"),
    "odometry": ("kiss_icp",),
    "onnx": ("onnx", "onnxruntime", "onnxscript"),
}


def advice(module: str) -> str | None:
    """It names the extra's own packages, so that it works however fbocc itself was installed."""
    for extra, modules in MODULES.items():
        if module.partition(".")[0] in modules:
            command = shlex.join([sys.executable, "-m", "pip", "install", *modules])
            return f"This needs the '{extra}' extra. Run: {command}"
    return None
