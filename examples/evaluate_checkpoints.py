"""Scores the epochs that a run has kept: python examples/evaluate_checkpoints.py RUN CURVE.png

Train the run with --config.train.keep_every=N. The curve is of the test split, so it is for
showing how training went. Validation has already chosen the epoch.
"""

import sys

import vidjax

run_folder, picture = sys.argv[1:]
run = vidjax.load_run(run_folder)
for scores in vidjax.evaluate(run, out=picture, checkpoint="all")["checkpoints"]:
    print(f"Epoch {scores['epoch']}: {scores['accuracy']:.1%}")
print(f"Validation chose epoch {run.metrics['best_epoch']}.")
