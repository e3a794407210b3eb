"""AdamW on PyTorch's fused kernel.

torch.optim's classes import its compiler, which doubles the start-up of a small job. The function behind
them does not.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw


class AdamW:
    epsilon = 1e-8
    # In float16, GradScaler then asks the GPU nothing, and the kernel skips a step that overflowed.
    _step_supports_amp_scaling = True
    found_inf: Tensor | None = None

    def __init__(self, parameters: Iterable[nn.Parameter], learning_rate: float, weight_decay: float) -> None:
        self.parameters = [parameter for parameter in parameters if parameter.requires_grad]
        self.param_groups = [{"params": self.parameters}]  # as GradScaler expects
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.state = [
            (
                torch.zeros_like(parameter),
                torch.zeros_like(parameter),
                torch.zeros((), device=parameter.device),
            )
            for parameter in self.parameters
        ]

    def _update(self, is_chosen: Callable[[Tensor], bool], weight_decay: float) -> None:
        live = [
            (parameter, parameter.grad, *state)
            for parameter, state in zip(self.parameters, self.state, strict=True)
            if parameter.grad is not None and is_chosen(parameter)
        ]
        parameters, gradients, means, squares, steps = ([row[column] for row in live] for column in range(5))
        adamw(
            parameters,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            found_inf=self.found_inf,
            amsgrad=False,
            maximize=False,
            beta1=0.9,
            beta2=0.999,
            eps=self.epsilon,
            lr=self.learning_rate,
            weight_decay=weight_decay,
        )

    @torch.no_grad()
    def step(self) -> None:
        self._update(lambda parameter: True, self.weight_decay)

    def zero_grad(self, in_place: bool) -> None:
        if in_place:
            torch._foreach_zero_(
                [parameter.grad for parameter in self.parameters if parameter.grad is not None]
            )
        else:
            for parameter in self.parameters:
                parameter.grad = None


class AdamWSparingBiases(AdamW):
    """With no decay of biases or LayerNorm."""

    @torch.no_grad()
    def step(self) -> None:
        self._update(lambda parameter: parameter.ndim > 1, self.weight_decay)
        self._update(lambda parameter: parameter.ndim <= 1, 0.0)


class BertAdam(AdamWSparingBiases):
    """The first PyTorch BERT's: no bias correction, and each tensor's gradient clipped to norm 1."""

    epsilon = 1e-6

    def __init__(self, parameters: Iterable[nn.Parameter], learning_rate: float, weight_decay: float) -> None:
        super().__init__(parameters, learning_rate, weight_decay)
        for *_, steps in self.state:
            steps.fill_(2**24)  # so late that the kernel's bias correction is 1

    @torch.no_grad()
    def step(self) -> None:
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        factors = (1 / (torch.stack(torch._foreach_norm(gradients)) + 1e-6)).clamp_(max=1)
        torch._foreach_mul_(gradients, list(factors))
        super().step()


OPTIMISERS = {"adamw": AdamW, "adamw_sparing_biases": AdamWSparingBiases, "bert_adam": BertAdam}
