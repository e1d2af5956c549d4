"""Temperature scaling (Guo et al., 2017): probabilities that mean what they say."""

import numpy as np
import scipy
from jaxtyping import Float, Int

MAX_TEMPERATURE = 20  # and its inverse is the least


def fit(logits: Float[np.ndarray, "clips classes"], labels: Int[np.ndarray, " clips"]) -> float:
    """Returns the temperature under which the labels are likeliest.

    As in Platt's scaling, n labels are each trusted (n + 1) / (n + 2). Otherwise a small validation
    split without a mistake would make every answer certain.
    """
    clips, classes = logits.shape
    doubt = 1 / (clips + 2)
    targets = np.where(np.eye(classes)[labels], 1 - doubt, doubt / (classes - 1))

    def loss(log_temperature: float) -> float:
        return -np.sum(
            targets * scipy.special.log_softmax(logits / np.exp(log_temperature), axis=1)
        )

    bounds = -np.log(MAX_TEMPERATURE), np.log(MAX_TEMPERATURE)
    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=bounds, method="bounded").x))
