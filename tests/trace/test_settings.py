"""The setting that `trace` and `check` suggest for an operation that does not repeat."""

import pytest

from samerun.analysis.trace.explain import deterministic_setting
from samerun.model.operations import Operation, Value
from samerun.model.rank import TorchSettings


@pytest.mark.parametrize(
    ("name", "device", "is_deterministic", "advice"),
    [
        ("aten._index_put_impl_", "cpu", False, "torch.use_deterministic_algorithms(True)"),
        ("aten._index_put_impl_", "cpu", True, "torch.set_num_threads(1)"),
        ("aten.scatter_add_", "cuda", False, "torch.use_deterministic_algorithms(True), with"),
        ("aten.convolution_backward", "cuda", False, "cudnn.benchmark = False"),
        ("aten._adaptive_avg_pool2d_backward", "cuda", False, "no deterministic CUDA kernel"),
        ("aten._scaled_dot_product_flash_attention_backward", "cuda", True, "SDPBackend.MATH"),
    ],
)
def test_the_setting_fits_the_operation_and_its_device(name, device, is_deterministic, advice):
    operation = Operation(name, "backward", inputs=(Value("float32", device=device),))
    settings = TorchSettings(deterministic_algorithms=is_deterministic)
    assert advice in deterministic_setting(operation, settings)


def test_one_thread_is_not_advised_to_a_script_that_has_only_one():
    operation = Operation("aten.linalg_lstsq", "forward", inputs=(Value("float32", device="cpu"),))
    advice = deterministic_setting(operation, TorchSettings(num_threads=1))
    assert advice == "aten.linalg_lstsq varies even on one thread; give it another algorithm"
