"""Models and tensors from PyTorch."""

import numpy as np
import pytest

import bufferkit as bk
from bufferkit_passes.bindings import new_context

torch = pytest.importorskip("torch")


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(10, 8)
        self.head = torch.nn.Linear(8, 10)
        self.head.weight = self.embed.weight
        self.register_buffer("order", torch.arange(10).flip(0), persistent=False)

    def forward(self, tokens):
        return self.head(torch.nn.functional.gelu(self.embed(self.order[tokens]))).softmax(-1)


def test_the_weights_are_the_models_own_memory():
    model, tokens = Tagger().eval(), torch.tensor([1, 5, 2])
    module = bk.from_torch(model, tokens, dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    assert "dense_resource<head.bias>" in str(module)
    program = bk.compile(module, check=True)
    for tokens in (torch.tensor([3, 3]), torch.arange(7)):
        np.testing.assert_allclose(program(tokens), model(tokens).detach(), atol=1e-5)
        with torch.no_grad():
            model.embed.weight.mul_(0.5)
    with pytest.raises(bk.Error):
        program(torch.tensor([3, 99]))


def test_a_model_in_training_is_refused():
    with pytest.raises(bk.Error, match=r"call model.eval\(\)"):
        bk.from_torch(torch.nn.BatchNorm1d(3), torch.ones(2, 3))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e5m2])
def test_dlpack_tensors_are_shared(dtype):
    tensor = torch.nn.Parameter(torch.tensor([1.0, 2.0, 4.0]).to(dtype))
    array = bk.resource_array(bk.dense_resource(tensor, copy=False, context=new_context()))
    assert array.ctypes.data == tensor.data_ptr()
    assert array.astype(float).tolist() == [1, 2, 4]
