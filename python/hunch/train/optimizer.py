"""AdamW, which for a matrix may work in the eigenbasis of its gradients' input side: one-sided SOAP.

A language model's features are far from white, which slows plain Adam. The rotation costs two products a step, where
Muon's orthogonalisation costs fifteen: on a CPU, more than the step's own work.
"""

import torch
from torch import Tensor, nn

from hunch.train.model import Drafter
from hunch.train.options import Recipe

MOMENTUM, VARIANCE_DECAY = 0.9, 0.98
STEPS_BETWEEN_MOMENTS = 3  # of the gradients, from which the basis comes
STEPS_BETWEEN_BASES = 15
WIDEST_BASIS = 1536  # A wider matrix is rotated in slices.
TABLE_RATE = 5  # against a matrix's: gains and tables hold larger numbers, and a table's row moves rarely
WARM_UP = 0.03  # of the run


def rate_at(progress: float) -> float:
    """The share of the peak learning rate: a short rise, then a straight fall to the end of the run."""
    return max(min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP)), 0.02)


class Optimizer:
    def __init__(self, drafter: Drafter, recipe: Recipe) -> None:
        self._recipe = recipe
        self._parameters = dict(drafter.named_parameters())
        self._matrices = {
            f"{name}.weight"
            for name, module in drafter.named_modules()
            if isinstance(module, nn.Linear) and module.out_features > 1
        }
        self.state: dict[str, Tensor] = {}
        for name, parameter in self._parameters.items():
            self.state[f"{name}/mean"] = torch.zeros_like(parameter)
            self.state[f"{name}/variance"] = torch.zeros_like(parameter)
            if name in self._matrices and recipe.optimizer == "soap":
                inputs = parameter.shape[1]
                size = max(each for each in range(1, WIDEST_BASIS + 1) if inputs % each == 0)
                self.state[f"{name}/moments"] = parameter.new_zeros(inputs // size, size, size)
                self.state[f"{name}/basis"] = parameter.new_zeros(inputs // size, size, size)

    @torch.no_grad()
    def step(self, step: int, progress: float) -> None:
        """Applies the gradients and clears them. Steps count from 0."""
        nn.utils.clip_grad_norm_(self._parameters.values(), 1.0)
        for name, parameter in self._parameters.items():
            assert parameter.grad is not None
            rate = self._recipe.learning_rate * rate_at(progress)
            if parameter.dim() > 1:
                parameter.mul_(1 - rate * self._recipe.weight_decay)
            if name not in self._matrices and "confidence" not in name:
                rate *= TABLE_RATE
            if (basis := self.state.get(f"{name}/basis")) is None:
                update = self._adam(name, parameter.grad, step)
            else:
                self._follow(name, parameter.grad, step)
                update = _rotate(self._adam(name, _rotate(parameter.grad, basis), step), basis.mT)
            parameter.sub_(update, alpha=rate)
            parameter.grad = None

    def _adam(self, name: str, gradient: Tensor, step: int) -> Tensor:
        mean = self.state[f"{name}/mean"].lerp_(gradient, 1 - MOMENTUM)
        variance = self.state[f"{name}/variance"].mul_(VARIANCE_DECAY)
        variance.addcmul_(gradient, gradient, value=1 - VARIANCE_DECAY)
        correction = (1 - VARIANCE_DECAY ** (step + 1)) ** 0.5 / (1 - MOMENTUM ** (step + 1))
        return mean.div(variance.sqrt().add_(1e-9)).mul_(correction)

    def _follow(self, name: str, gradient: Tensor, step: int) -> None:
        """Keeps the basis near the eigenvectors of the gradients' moments."""
        moments, basis = self.state[f"{name}/moments"], self.state[f"{name}/basis"]
        if step % STEPS_BETWEEN_MOMENTS == 0:
            slices = gradient.view(len(gradient), len(basis), -1).transpose(0, 1)
            moments.lerp_((slices.mT @ slices).float(), 0.1)
        if step % STEPS_BETWEEN_BASES == 0:
            with torch.autocast(basis.device.type, enabled=False):
                self._turn(name, step)

    def _turn(self, name: str, step: int) -> None:
        moments, basis = self.state[f"{name}/moments"], self.state[f"{name}/basis"]
        scaled = moments / (moments.amax((1, 2), keepdim=True) + 1e-30)
        scaled.diagonal(dim1=1, dim2=2).add_(1e-6)
        if step == 0:
            basis.copy_(torch.linalg.eigh(scaled.double()).eigenvectors.flip(2))
            return
        # One round of power iteration moves each vector a little, so that Adam's variances still belong to them.
        mean = self.state[f"{name}/mean"]
        unrotated = _rotate(mean, basis.mT)
        basis.copy_(torch.linalg.qr(scaled @ basis).Q)
        mean.copy_(_rotate(unrotated, basis))


def _rotate(matrix: Tensor, basis: Tensor) -> Tensor:
    slices = matrix.view(len(matrix), len(basis), -1).transpose(0, 1)
    return (slices @ basis).transpose(0, 1).reshape(matrix.shape).float()
