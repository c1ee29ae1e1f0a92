"""Cross-entropy through a frozen output layer, without materialising the logits of all positions."""

from typing import Any

import torch
from torch import Tensor, nn

# The number of positions whose logits are in memory at once.
CHUNK_SIZE = 256


class ChunkedCrossEntropy(torch.autograd.Function):
    """Map `states`, (positions, hidden), and `tokens`, (positions,), to losses, (positions,).

    The forward pass computes and saves the gradients of `states`, which are much smaller than the logits.
    """

    @staticmethod
    def forward(ctx: Any, states: Tensor, tokens: Tensor, output_layer: nn.Linear) -> Tensor:
        losses, state_gradients = [], []
        for chunk, targets in zip(states.split(CHUNK_SIZE), tokens[:, None].split(CHUNK_SIZE), strict=True):
            log_probs = output_layer(chunk).float().log_softmax(1)
            target_log_probs = log_probs.gather(1, targets)
            losses.append(-target_log_probs[:, 0])
            if ctx.needs_input_grad[0]:
                logit_gradients = log_probs.exp_().scatter_(1, targets, target_log_probs.expm1())
                state_gradients.append(logit_gradients.to(chunk.dtype) @ output_layer.weight)
        ctx.save_for_backward(*state_gradients)
        return torch.cat(losses)

    @staticmethod
    def backward(ctx: Any, *output_gradients: Tensor) -> tuple[Tensor, None, None]:
        return output_gradients[0][:, None] * torch.cat(ctx.saved_tensors), None, None
