import pytest

from tpt_fast_kernels import TWINS, triton_kernels


@pytest.fixture(params=["triton", "torch"], scope="session")
def kernels(request):
    if request.param == "torch":
        return TWINS
    pytest.importorskip("triton")
    return triton_kernels()
