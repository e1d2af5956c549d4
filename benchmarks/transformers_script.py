"""A video through X-CLIP with Transformers: python -m benchmarks.transformers_script VIDEO"""

import sys
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np
import torch
from transformers import VideoMAEImageProcessor, XCLIPVisionModel

_FRAMES = 12  # as in `folder:small`


def pixel_values(path: Path, numbers: Sequence[int]) -> torch.Tensor:
    with av.open(path) as container:
        decoded = enumerate(container.decode(video=0))
        frames = [frame.to_ndarray(format="rgb24") for n, frame in decoded if n in numbers]
    return VideoMAEImageProcessor()(frames, return_tensors="pt").pixel_values


def main() -> None:
    path = Path(sys.argv[1])
    with av.open(path) as container:
        numbers = np.linspace(0, container.streams.video[0].frames - 1, _FRAMES).astype(int)
    model = XCLIPVisionModel.from_pretrained("microsoft/xclip-base-patch32", num_frames=_FRAMES)
    with torch.no_grad():
        print(model(pixel_values(path, numbers.tolist())[0]).pooler_output.mean())


if __name__ == "__main__":
    main()
