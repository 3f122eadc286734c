"""The log-sum-exp of each row as a PyTorch function with a gradient, on a GPU if there is one."""

from typing import Any

import torch

import rdslc

kernels = rdslc.compile("""
kernel forward(x: [m, n]f32, out y: [m]f32) {
    forall r in 0..m {
        var top: max<f32>;
        forall c in 0..n { top <- x[r, c]; }
        var total: sum<f32>;
        forall c in 0..n { total <- exp(x[r, c] - top); }
        y[r] = top + log(total);
    }
}

kernel backward(x: [m, n]f32, y: [m]f32, dy: [m]f32, out dx: [m, n]f32) {
    forall r in 0..m {
        forall c in 0..n { dx[r, c] = dy[r] * exp(x[r, c] - y[r]); }
    }
}
""")


class LogSumExp(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, x: torch.Tensor) -> torch.Tensor:
        y = kernels.forward(x)
        context.save_for_backward(x, y)
        return y

    @staticmethod
    def backward(context: Any, dy: torch.Tensor) -> torch.Tensor:
        return kernels.backward(*context.saved_tensors, dy)


def main() -> None:
    x = torch.randn(20, 300, device="cuda" if torch.cuda.is_available() else "cpu", requires_grad=True)
    ours, theirs = LogSumExp.apply(x), torch.logsumexp(x, dim=1)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours.sum(), x), torch.autograd.grad(theirs.sum(), x))
    print(f"values and gradients agree with torch.logsumexp on {x.device}")


if __name__ == "__main__":
    main()
