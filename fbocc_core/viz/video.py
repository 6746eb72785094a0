"""An H.264 file that browsers play, at the speed of the recording."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from fbocc_core.errors import InputError
from fbocc_core.labels.archive import whole_file

_TICK = Fraction(1, 1000)
_LONGEST_GAP_MS, _CUT_MS = 1000, 100  # a pause, or a jump between sequences, becomes a short cut
_BT601 = 6  # what the conversion from RGB uses. Untagged, players would assume another at this size


@contextmanager
def video_file(path: Path, width: int, height: int) -> Iterator[Callable[[np.ndarray, int], None]]:
    """Gives a function that adds an RGB picture at a stamp in ns. Ctrl-C keeps the pictures so far."""
    if path.suffix.lower() != ".mp4":
        raise InputError(f"The video is an MP4 file, so name a file that ends in .mp4, not {path}.")
    interruption = None
    last_ms, shown_ms = None, 0

    def add(picture: np.ndarray, stamp_ns: int) -> None:
        nonlocal last_ms, shown_ms
        now_ms = stamp_ns // 10**6
        if last_ms is not None:
            shown_ms += now_ms - last_ms if 0 < now_ms - last_ms <= _LONGEST_GAP_MS else _CUT_MS
        last_ms = now_ms
        frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
        frame.pts, frame.time_base = shown_ms, _TICK
        container.mux(stream.encode(frame))

    with (
        whole_file(path) as draft,
        av.open(str(draft), "w", "mp4", options={"movflags": "+faststart"}) as container,
    ):
        stream = container.add_stream("libx264", 10, {"crf": "22", "preset": "veryfast", "bf": "0"})
        codec = stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        codec.time_base, codec.colorspace = _TICK, _BT601
        try:
            yield add
        except KeyboardInterrupt as error:
            if last_ms is None:
                raise
            interruption = error
        container.mux(stream.encode())
    if interruption:
        raise interruption
