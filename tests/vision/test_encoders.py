import onnxruntime
import pytest
import torch

from tests.support import seeded_randn
from tpt_fast.errors import DeviceError
from tpt_fast.vision import ort_encoder
from tpt_fast.vision.encoders import TorchEncoder


@pytest.mark.parametrize("batch", [1, 2, 5])
def test_bound_buffers_match_pytorch_even_when_strided(tiny_engine, batch):
    pixels = seeded_randn(batch, 64, 64, 3).permute(0, 3, 1, 2)
    expected = TorchEncoder(tiny_engine.files, tiny_engine.device)(pixels)
    torch.testing.assert_close(tiny_engine.vision.encode(pixels), expected, atol=1e-5, rtol=0)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("provider", ["CUDAExecutionProvider", "TensorrtExecutionProvider"])
def test_a_provider_that_cannot_start_is_an_error_and_not_the_cpu(provider, tiny_engine, capfd):
    assert "CPUExecutionProvider" in onnxruntime.get_available_providers()
    with pytest.raises(DeviceError, match=f"cannot start {provider}.*\n*.*Install onnxruntime-gpu"):
        ort_encoder.open_session(tiny_engine.files.image_graph("fp32-attention"), [(provider, {})], 1)
    assert capfd.readouterr().out == ""
