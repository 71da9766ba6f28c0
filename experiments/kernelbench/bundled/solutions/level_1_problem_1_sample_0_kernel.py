from torch import Tensor, nn


class ModelNew(nn.Module):
    def forward(self, diagonal: Tensor, matrix: Tensor) -> Tensor:
        return diagonal[:, None] * matrix
