from torch import Tensor, nn


class ModelNew(nn.Module):
    """Sums the weights first, which leaves a matrix times a vector."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.linear = nn.Linear(features, features)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.linear.weight.sum(dim=0) + self.linear.bias.sum()
