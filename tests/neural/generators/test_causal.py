import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from unspur.neural._generators.pixelcnn import CausalStack
from unspur.neural._randomness import seeded


def random_stack(n_layers, size):
    stack = CausalStack(2, 12, n_layers, 2, 3, size).double()
    torch.nn.init.normal_(stack.position)
    return stack


@settings(max_examples=20)
@given(st.integers(1, 5), st.sampled_from([1, 2, 6, 11, 19]), st.integers(1, 5), st.booleans(), st.booleans())
def test_cached_sampling_equals_naive_sampling(n_layers, height, width, condition_is_grid, knows_size):
    with seeded(0):
        stack = random_stack(n_layers, (height, width) if knows_size else None)
        condition = torch.randn((4, 3, height, width) if condition_is_grid else (4, 3)).double()
        noise = torch.randn(4, 2, height, width).double()

    def draw(outputs, row, column):
        # Continuous draws, as a threshold would hide a small error.
        return outputs + noise[:, :, row, column]

    naive = torch.zeros_like(noise)
    with torch.no_grad():
        for row in range(height):
            for column in range(width):
                naive[:, :, row, column] = draw(stack(naive, condition)[:, :, row, column], row, column)
    torch.testing.assert_close(stack.sample(condition, (height, width), draw), naive)


@pytest.mark.parametrize("n_layers", [1, 2, 5])
def test_an_output_depends_on_earlier_pixels_only(n_layers):
    with seeded(0):
        stack, condition = random_stack(n_layers, (4, 4)), torch.randn(1, 3).double()
        inputs = torch.randn(1, 2, 4, 4).double()
    jacobian = torch.autograd.functional.jacobian(lambda x: stack(x, condition), inputs)
    depends = jacobian.abs().sum((0, 1, 4, 5)).reshape(16, 16) > 0
    assert torch.equal(depends, torch.ones(16, 16, dtype=torch.bool).tril(-1))
