"""Trains on a list of examples, and predicts: python examples/train_from_python.py CLIPS RUN

CLIPS has a folder of videos for each class. Further arguments, such as train.epochs=10, set keys.
"""

import sys
from pathlib import Path

import vidjax

clips, workdir, *keys = sys.argv[1:]
videos = sorted(Path(clips).glob("*/*"))
examples = [vidjax.Example(path=str(video), label=video.parent.name) for video in videos]

config = vidjax.load_config("folder:small", dict(key.split("=", 1) for key in keys))
run = vidjax.train(config, workdir, examples=examples)
print(f"Test accuracy: {run.metrics['test']['accuracy']:.1%}")

frames = vidjax.read_video(videos[0]).frames
print(f"{videos[0].name} as a file: {run.predict(videos[0])['label']}")
print(f"{videos[0].name} as an array: {run.predict(frames)['label']}")
print(f"Its embedding has {len(run.embed(videos[0]))} values.")
