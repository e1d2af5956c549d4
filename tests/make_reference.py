"""Writes timm's features for the parity tests. Run it in the peers' environment (`make peers`).

It imports nothing of vidjax, so the two share only the pictures and the recipe for random weights.
"""

import zlib
from pathlib import Path

import numpy as np

PRETRAINED = {
    "vgg16": "vgg16.tv_in1k",
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "densenet121": "densenet121.tv_in1k",
}
RANDOM = ["vgg13", "vgg16", "vgg19", "resnet18", "resnet50", "resnet152", "densenet121"]
FILE = Path(__file__).parent / "fixtures" / "timm_features.npz"


def pictures(size):
    """Returns two pictures with edges, gradients and noise, from integer arithmetic alone."""
    row, column = np.indices((size, size))
    noise = np.random.RandomState(0).randint(0, 40, (2, size, size, 3))
    rings = np.stack(
        [(row**2 + column**2) // 90, row + column, (row // 16 + column // 24) * 100], -1
    )
    return (np.stack([rings, rings[::-1, :, ::-1] // 2]) % 216 + noise).astype(np.uint8)


def size_for(name, weights):
    # The odd size checks padding at strides, and keeps the deep networks quick.
    return 75 if weights == "random" else 128 if name == "densenet121" else 224


def random_tensor(name, shape):
    noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if len(shape) > 1:
        return noise * np.sqrt(6 / np.prod(shape[1:]))
    return 2 + noise / 2 if name.endswith("running_var") else noise / 10 + name.endswith("weight")


def main():
    import timm
    import torch

    features = {}
    for name, weights in [(n, "imagenet") for n in PRETRAINED] + [(n, "random") for n in RANDOM]:
        if weights == "imagenet":
            model = timm.create_model(PRETRAINED[name], pretrained=True)
        else:
            model = timm.create_model(name)
            for key, tensor in model.state_dict().items():
                if tensor.is_floating_point():
                    tensor.copy_(torch.from_numpy(random_tensor(key, tuple(tensor.shape))))
        mean, std = (np.array(model.pretrained_cfg[key]) for key in ("mean", "std"))
        x = torch.from_numpy((pictures(size_for(name, weights)) / 255 - mean) / std).float()
        with torch.inference_mode():
            maps = model.eval().forward_features(x.permute(0, 3, 1, 2))
        features[f"{name}-{weights}"] = maps.mean((2, 3)).numpy()
    np.savez_compressed(FILE, **features)


if __name__ == "__main__":
    main()
