"""How far two sets of features lie apart."""

from torch import Tensor


def kid(made: Tensor, real: Tensor) -> float:
    """The kernel distance of Bińkowski et al. 2018, unbiased and times 1,000.

    The features are scaled so that the real ones have a mean square of 1.
    """
    unit = real.double().square().sum(dim=1).mean().clamp(min=1e-12)

    def kernel(a: Tensor, b: Tensor) -> Tensor:
        return (a.double() @ b.double().T / unit + 1) ** 3

    def within(rows: Tensor) -> Tensor:
        pairs = kernel(rows, rows)
        return (pairs.sum() - pairs.trace()) / (len(rows) * (len(rows) - 1))

    return 1000 * (within(made) + within(real) - 2 * kernel(made, real).mean()).item()
