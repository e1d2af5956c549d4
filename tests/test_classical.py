import itertools

import jax
import jax.numpy as jnp
import media
import numpy as np
import pytest
from scipy.special import logsumexp

import vidjax
from vidjax.classical import blocks, rbm

STATES = np.array(list(itertools.product([0.0, 1.0], repeat=4)), np.float32)


def test_the_brightness_code_compares_blocks_and_ignores_global_changes():
    picture = np.array([[10, 30], [20, 20]]).repeat(4, 0).repeat(4, 1)[None, ..., None].repeat(3, 3)
    assert blocks.brightness_code(picture, 2).tolist() == [[0, 0, 0, 1, 1, 0]]
    images = np.random.RandomState(0).randint(0, 100, (3, 64, 64, 3))
    code = blocks.brightness_code(images, 8)
    assert code.shape == (3, 64 * 63 // 2) and 0.3 < code.mean() < 0.7
    assert (blocks.brightness_code(2 * images + 40, 8) == code).all()


def test_colour_histograms_count_each_blocks_pixels():
    images = np.random.RandomState(0).randint(0, 256, (1, 16, 16, 3))
    counts, _ = np.histogram(images[0, :8, 8:, 2], 4, (0, 256))
    np.testing.assert_allclose(blocks.colour_histograms(images, 2, 4)[0, 1, 2], counts / 64)


def log_likelihood(machine, v):
    """Sums the joint distribution over every state, without the free energy's closed form."""
    hidden = np.array(list(itertools.product([0.0, 1.0], repeat=len(machine.hidden_bias))))

    def marginal(v):
        joint = v @ machine.weights @ hidden.T + hidden @ machine.hidden_bias
        return jax.nn.logsumexp(joint, axis=1) + v @ machine.visible_bias

    return marginal(v).mean() - jax.nn.logsumexp(marginal(STATES))


def test_contrastive_divergence_follows_the_exact_gradient():
    random = np.random.RandomState(0)
    machine = rbm.Machine(*(jnp.asarray(random.normal(size=s), "float32") for s in [(4, 3), 4, 3]))
    data = STATES[[3, 3, 12, 13]]
    exact = jax.grad(lambda m: -log_likelihood(m, data))(machine)
    many = np.tile(data, (10_000, 1))
    found = rbm.contrastive_divergence(machine, many, False, jax.random.key(0), gibbs_steps=20)
    for got, wanted in zip(found, exact, strict=True):
        np.testing.assert_allclose(got, wanted, atol=0.01)


def test_training_nears_the_best_likelihood():
    data = STATES[[3, 12]]  # The best is log 1/2, and chance is log 1/16.
    machine = rbm.train(data, 3, False, jax.random.key(0), 2000, 0.02)
    assert np.log(0.45) < log_likelihood(machine, data) <= np.log(0.5)


def test_gaussian_units_learn_two_clusters():
    data = np.float32(np.random.RandomState(0).normal([[-3], [3]] * 500))
    machine = rbm.train(data, 4, True, jax.random.key(0), 3000, 0.02)
    grid = np.linspace(-15, 15, 601, dtype=np.float32)[:, None]
    total = logsumexp(-rbm.free_energy(machine, grid, True)) + np.log(0.05)
    one_gaussian = -0.5 * np.log(2 * np.pi * np.e * 10)
    assert -rbm.free_energy(machine, data, True).mean() - total > one_gaussian + 0.2


@pytest.mark.parametrize("classes", ["", "red,blue"])
def test_a_block_run_needs_no_weights_and_is_a_run_like_any(
    colours, cli, tmp_path, monkeypatch, classes
):
    monkeypatch.setattr("vidjax.classical.coder.RBM_STEPS", 300)
    keys = dict(path=colours, num_frames=4, classes=classes)
    flags = [f"--config.data.{key}={value}" for key, value in keys.items()]
    flags += [
        f"--config.model.{key}" for key in ("hidden=16", "width=4", f"finetune_codes={not classes}")
    ]
    _, run, _ = cli(
        "train",
        "--config=sports_blocks_rbm",
        "--workdir",
        tmp_path,
        "--config.train.epochs=3",
        "--config.train.keep_every=1",
        *flags,
    )
    assert run["test"]["accuracy"] == 1 and not (tmp_path / "backbone.safetensors").exists()
    for name in ("load", "loads"):
        monkeypatch.delattr(f"pickle.{name}")
    media.assert_close(cli("evaluate", tmp_path)[1], run["test"] | {"left_out": []})
    chosen = cli("evaluate", tmp_path, f"--checkpoint={run['best_epoch']}")[1]
    media.assert_close(chosen["calibration"], run["test"]["calibration"], 1e-4)
    (row, *_) = media.table(tmp_path / "predictions.csv")
    found = vidjax.load_run(tmp_path).predict(row["path"])["probabilities"]
    # These codes hardly differ, so the SVM's large weights magnify float32's rounding.
    assert found["red"] == pytest.approx(float(row["p(red)"]), abs=1e-4)
    assert "no network" in cli("explain", tmp_path, row["path"], "--out", tmp_path / "out")[2]
