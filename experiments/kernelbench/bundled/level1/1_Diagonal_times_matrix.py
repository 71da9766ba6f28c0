import torch
from torch import Tensor, nn

N = 512


class Model(nn.Module):
    def forward(self, diagonal: Tensor, matrix: Tensor) -> Tensor:
        return torch.diag(diagonal) @ matrix


def get_inputs() -> list[Tensor]:
    return [torch.randn(N), torch.randn(N, N)]


def get_init_inputs() -> list[int]:
    return []
