"""How the estimates follow from measured paces. No test here depends on the machine's speed."""

import logging
import types

import pytest

import vidjax
from vidjax.base import progress
from vidjax.training import checking, estimate, rehearsal
from vidjax.training.setup import Setup

TINY = {"model.backbone": "tiny", "model.weights": "random", "train.epochs": 10}


def setup_of(changes):
    return Setup.of(checking.check(vidjax.load_config("cloth_vgg19_tf:small", TINY | changes)))


def test_a_bars_time_left_leaves_out_the_compiling_of_its_first_item(monkeypatch):
    clock = types.SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(progress, "time", clock)
    now, paces, left = 0, [], []
    bar = progress.bar(range(100), "Working", "item", paces.append)
    for item in bar:
        left.append(bar.format_dict["left"])
        now += 2 if item else 300
    assert left[:5] == ["?", "?", "?", "?", "03:12"] and left[-1] == "00:02"
    assert paces == [2]


@pytest.mark.parametrize(
    "changes, scoring",
    [
        ({}, 170 * 0.1),
        ({"test.clips": 3}, 3 * 170 * 2.1),
        ({"model.finetune_from": "only"}, 2 * 170 * 2.1),
    ],
)
def test_the_estimate_counts_every_stage_and_is_announced_once(changes, scoring, caplog):
    pace = rehearsal.Pace(start=5, epoch=60, forward=0.1)
    run = estimate.Estimate(setup_of(changes), 100, 20, 50, to_prepare=270, pace=pace)
    assert list(run.stages(2).values()) == pytest.approx([540, 5 + 10 * 62, scoring])
    with caplog.at_level(logging.INFO, "vidjax"):
        run.announce(2)
        run.announce(0)
    assert caplog.text.count("Estimate") == 1
    assert "(9 minutes to prepare the clips, 10 minutes to train" in caplog.text


def test_a_rehearsal_takes_the_runs_own_steps(monkeypatch):
    clock = types.SimpleNamespace(now=0)
    clock.perf_counter = lambda: clock.now

    class Step(rehearsal.CompiledStep):
        def __call__(self, state, slices):
            clock.now += 3
            return super().__call__(state, slices)

        def evaluate(self, state, batches):
            clock.now += 0.8
            return super().evaluate(state, batches)

    monkeypatch.setattr(rehearsal, "time", clock)
    monkeypatch.setattr(rehearsal, "CompiledStep", Step)
    setup = setup_of({"model.head": "frames", "train.batch_size": 8})
    pace = rehearsal.measure(setup, setup.plan.listing.examples[0], clips=10, frames=4)
    assert pace == pytest.approx((0, 5 * 3, 0.1))  # Each of the 40 frames is an example.
