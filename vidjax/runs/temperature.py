"""Temperature scaling (Guo et al., 2017): probabilities that mean what they say."""

import numpy as np
from jaxtyping import Float, Int
from scipy import optimize, special

Probabilities = Float[np.ndarray, "clips classes"]
_MOST = 20


def fit(probabilities: Probabilities, labels: Int[np.ndarray, " clips"]) -> float:
    """Returns the temperature under which the labels are likeliest.

    As in Platt's scaling, n labels are each trusted (n + 1) / (n + 2). Otherwise a small validation
    split without a mistake would make every answer certain.
    """
    clips, classes = probabilities.shape
    doubt = 1 / (clips + 2)
    targets = np.where(np.eye(classes)[labels], 1 - doubt, doubt / (classes - 1))

    def loss(log_temperature: float) -> float:
        return -np.sum(targets * _scaled(probabilities, np.exp(log_temperature)))

    bounds = -np.log(_MOST), np.log(_MOST)
    return float(np.exp(optimize.minimize_scalar(loss, bounds=bounds, method="bounded").x))


def apply(probabilities: Probabilities, temperature: float) -> Probabilities:
    return np.exp(_scaled(probabilities, temperature)).astype(np.float32)


def _scaled(probabilities: Probabilities, temperature: float) -> Float[np.ndarray, "clips classes"]:
    logs = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny), dtype=np.float64)
    return special.log_softmax(logs / temperature, axis=1)
