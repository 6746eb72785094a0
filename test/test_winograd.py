import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fbocc_core.models.blocks import conv
from fbocc_core.models.onednn import PackedConv, onednn_runs
from fbocc_core.models.winograd import WinogradConv

pytestmark = pytest.mark.skipif(not onednn_runs(torch.float32), reason="this torch has no oneDNN")


@pytest.mark.parametrize("kind", [WinogradConv, PackedConv.like])
@given(
    batch=st.integers(1, 3),
    sizes=st.lists(st.integers(1, 30), min_size=2, max_size=3),
    relu=st.booleans(),
    added=st.booleans(),
)
@torch.inference_mode()
def test_a_fast_convolution_equals_the_plain_one(kind, batch, sizes, relu, added):
    torch.manual_seed(0)
    layer, x = conv(len(sizes), 8, 4), torch.randn(batch, *sizes, 8).movedim(-1, 1)
    plus = torch.randn(batch, *sizes, 4).movedim(-1, 1) if added else None
    expected = layer(x) + (plus if added else 0)
    fast = kind(layer, relu)
    fast(x[:1])  # so that its weights were first packed for another size
    torch.testing.assert_close(fast(x, plus), expected.relu() if relu else expected, atol=1e-4, rtol=0)
