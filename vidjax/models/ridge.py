"""Ridge regression on blocks of features, averaged over choices of blocks by cross-validation."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

Block = Float[np.ndarray, "examples width"]
Targets = Float[np.ndarray, "examples outputs"]

PENALTIES = (0.1, 1.0)  # for centred blocks whose rows have a mean squared length of 1


class Fit(NamedTuple):
    coefficients: list[Float[np.ndarray, "width outputs"]]  # of each block
    intercept: Float[np.ndarray, " outputs"]
    shares: Float[np.ndarray, " blocks"]  # how much each block counts; they sum to 1
    held_out: Targets  # each example's prediction by models that saw nothing of its group


def fit(
    blocks: Sequence[Block],
    choices: Float[np.ndarray, "choices blocks"],
    targets: Targets,
    weights: Float[np.ndarray, " examples"],
    groups: Sequence[str],
) -> Fit:
    """Fits a model for each choice and penalty, and averages them by their held-out errors.

    A choice gives each block's share. With few groups, the best choice is mostly luck, and the
    average takes in many. With many groups, the best one has nearly all the weight.
    """
    _, numbers = np.unique(groups, return_inverse=True)
    folds = [np.flatnonzero(numbers == number) for number in range(numbers.max() + 1)]
    candidates = list(itertools.product(choices, PENALTIES))
    solutions = []
    for shares in choices:
        # Keeping each block's kernel would save products, but take hundreds of megabytes.
        kernel = np.ones((len(targets), len(targets)))  # of the intercept
        for share, block in zip(shares, blocks, strict=True):
            if share and block.any():
                kernel += share * (block @ block.T)
        solutions += [_solve(kernel, penalty / weights, targets, folds) for penalty in PENALTIES]
    duals, held_out = zip(*solutions, strict=True)
    errors = np.square(np.stack(held_out) - targets).sum(axis=2) @ weights + 1e-12
    # This is the likelihood of normal errors, if each group counts as one observation.
    likelihoods = (errors / errors.min()) ** (-len(folds) / 2)
    trust = likelihoods / likelihoods.sum()
    shares = trust[:, None] * np.stack([shares for shares, _ in candidates])
    block_duals = np.tensordot(shares, np.stack(duals), (0, 0))
    return Fit(
        [block.T @ dual for block, dual in zip(blocks, block_duals, strict=True)],
        trust @ np.stack(duals).sum(axis=1),
        shares.sum(axis=0),
        np.tensordot(trust, np.stack(held_out), 1),
    )


def _solve(
    kernel: Float[np.ndarray, "examples examples"],
    penalties: Float[np.ndarray, " examples"],
    targets: Targets,
    folds: Sequence[Int[np.ndarray, " rows"]],
) -> tuple[Targets, Targets]:
    """Returns the dual coefficients, and the predictions with each fold left out in turn.

    Both follow from one inverse (An, Liu and Venkatesh, 2007), so nothing is fitted twice.
    """
    from scipy.linalg import lapack  # Late, since prediction does not need it.

    # The inverse is root.T @ root. Only the blocks on its diagonal are needed.
    lower, _ = lapack.dpotrf((kernel + np.diag(penalties)).T, lower=True, overwrite_a=True)
    root, _ = lapack.dtrtri(lower, lower=True, overwrite_c=True)
    dual = root.T @ (root @ targets)
    held_out = targets.astype(np.float64)
    for rows in folds:
        columns = root[:, rows]
        held_out[rows] -= np.linalg.solve(columns.T @ columns, dual[rows])
    return dual, held_out
