"""Swaps the norms and the loss of a Hugging Face language model for those of rdslc.ops.

By default it trains the stock model and the swapped one for a few steps, and shows that they agree. With
--time, on a GPU, it times a training step of a Llama with random weights. It needs the package transformers.
"""

import argparse
import copy
import gc
import statistics
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
import transformers

from rdslc import ops

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TEXT = "A sum of floats depends on the order of its terms, so a reproducible one must fix that order."
IGNORED = -100
TOLERANCE = 1e-3  # of the loss, and of each parameter's gradient, relative to their sizes


def swap(model: Any, rms_norm: Any = ops.rms_norm, cross_entropy: Any = ops.cross_entropy) -> Any:
    for module in model.modules():
        if isinstance(module, torch.nn.LayerNorm):
            settings = {name: getattr(module, name) for name in ("normalized_shape", "weight", "bias", "eps")}
            module.forward = partial(ops.layer_norm, **settings)
        elif type(module).__name__ == "LlamaRMSNorm":
            weight, eps = module.weight, module.variance_epsilon
            module.forward = partial(rms_norm, normalized_shape=weight.shape, weight=weight, eps=eps)

    def next_token_loss(logits: torch.Tensor, labels: torch.Tensor, **_others: Any) -> torch.Tensor:
        following = torch.nn.functional.pad(labels[:, 1:], (0, 1), value=IGNORED)
        return cross_entropy(logits.flatten(0, 1), following.flatten(), ignore_index=IGNORED)

    model.loss_function = next_token_loss
    return model


def trainer(model: Any, tokens: torch.Tensor) -> Callable[[], torch.Tensor]:
    """Gives a function that takes one step, and leaves the gradients in the model."""
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = model(input_ids=tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def compare(stock: Any, tokens: torch.Tensor, steps: int) -> None:
    swapped = swap(copy.deepcopy(stock.eval()))  # without dropout
    trainers = [trainer(model, tokens) for model in (stock, swapped)]
    for number in range(1, steps + 1):
        theirs, ours = (step().item() for step in trainers)
        pairs = zip(stock.parameters(), swapped.parameters(), strict=True)
        worst = max(((a.grad - b.grad).norm() / a.grad.norm()).item() for a, b in pairs)
        print(f"step {number}: loss {ours:.6f}, stock {theirs:.6f}; gradients differ by at most {worst:.1e}")
        if not (abs(ours - theirs) <= TOLERANCE * theirs and worst <= TOLERANCE):
            raise SystemExit("the models disagree")
    print(f"losses and gradients agree on {DEVICE}")


def swap_for_liger(model: Any) -> Any:
    from liger_kernel.transformers import functional

    def rms_norm(x: torch.Tensor, normalized_shape: Any, weight: torch.Tensor, eps: float) -> torch.Tensor:
        return functional.liger_rms_norm(x, weight, eps)

    return swap(model, rms_norm, functional.liger_cross_entropy)


def time_steps(batch: int = 4, length: int = 2048, repeats: int = 10) -> None:
    """The shape is that of Llama 3.2 1B."""
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": 128256}
    config = transformers.LlamaConfig(num_key_value_heads=8, tie_word_embeddings=True, **sizes)
    tokens = torch.randint(config.vocab_size, (batch, length), device=DEVICE)
    changes: dict[str, Callable[[Any], Any]] = {"stock": lambda model: model, "rdslc.ops": swap}
    if find_spec("liger_kernel"):
        changes["Liger"] = swap_for_liger
    for name, change in changes.items():
        torch.manual_seed(0)
        with torch.device(DEVICE):
            model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        step, seconds = trainer(change(model), tokens), []
        torch.cuda.reset_peak_memory_stats()
        for _ in range(repeats):
            start = time.perf_counter()
            loss = step().item()
            seconds.append(time.perf_counter() - start)
        peak = torch.cuda.max_memory_allocated() / 2**30
        print(
            f"{name:10} {1e3 * statistics.median(seconds):7.1f} ms a step, {peak:5.1f} GiB, loss {loss:.2f}"
        )
        del model, step
        gc.collect()  # or this model might count in the next one's peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="or a folder")
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--time", action="store_true")
    options = parser.parse_args()
    if options.time and DEVICE == "cpu":
        parser.error("--time needs a GPU")
    if options.time:
        time_steps()
        return
    tokens = transformers.AutoTokenizer.from_pretrained(options.model)(TEXT, return_tensors="pt").input_ids
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    compare(model.to(DEVICE), tokens.to(DEVICE), options.steps)


if __name__ == "__main__":
    main()
