"""Writes the peers' features for the parity tests. Run it in their environment (`make peers`).

It imports nothing of vidjax, so the two share only the pictures and the recipe for random weights.
"""

import tempfile
import zlib
from pathlib import Path

import numpy as np

PRETRAINED = {
    "vgg16": "vgg16.tv_in1k",
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "densenet121": "densenet121.tv_in1k",
    "inceptionv3": "inception_v3.tv_in1k",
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
    return 75 if weights == "random" else {"densenet121": 128, "inceptionv3": 299}.get(name, 224)


def random_tensor(name, shape):
    noise = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if len(shape) > 1:
        return noise * np.sqrt(6 / np.prod(shape[1:]))
    return 2 + noise / 2 if name.endswith("running_var") else noise / 10 + name.endswith("weight")


def dinov2():
    """Returns the small model's features, and those of a narrow model built as the giant is."""
    import torch
    from safetensors.numpy import load_file, save_file
    from transformers import Dinov2Config, Dinov2Model

    sizes = dict(hidden_size=128, num_hidden_layers=2, num_attention_heads=2, image_size=518)
    with tempfile.TemporaryDirectory() as folder:  # Tensors have other names in a file.
        Dinov2Model(Dinov2Config(**sizes, use_swiglu_ffn=True)).save_pretrained(folder)
        file = f"{folder}/model.safetensors"
        shapes = {key: tensor.shape for key, tensor in load_file(file).items()}
        save_file({k: np.float32(random_tensor(k, shape)) for k, shape in shapes.items()}, file)
        gated = Dinov2Model.from_pretrained(folder)
    small = Dinov2Model.from_pretrained("facebook/dinov2-small")
    features = {}
    for name, model, size in [("dinov2-small-imagenet", small, 224), ("gated-random", gated, 75)]:
        x = (pictures(size) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        with torch.inference_mode():
            tokens = model.eval()(torch.from_numpy(x).float().permute(0, 3, 1, 2))[0]
        features[name] = torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).numpy()
    return features


def detr():
    """Returns DETR's probabilities of a person and its boxes, on a picture that is not square."""
    import torch
    from transformers import DetrForObjectDetection

    model = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    x = (pictures(200)[:1, :130] / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    with torch.inference_mode():
        found = model(torch.from_numpy(x).float().permute(0, 3, 1, 2))
    centre, size = found.pred_boxes[0].split(2, 1)
    boxes = torch.cat([centre - size / 2, centre + size / 2], 1)
    return {"detr-people": found.logits[0].softmax(1)[:, 1].numpy(), "detr-boxes": boxes.numpy()}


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
    np.savez_compressed(FILE, **features, **dinov2(), **detr())


if __name__ == "__main__":
    main()
