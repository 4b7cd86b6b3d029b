import pytest
import torch

# The tests run in as many processes as there are cores.
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
