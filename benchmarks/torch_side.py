"""PyTorch with timm, at its best batch size and memory layout."""

from functools import partial
from pathlib import Path

import timm
import torch

from benchmarks import worker


def conv3d(size: str, _: Path) -> worker.Setup:
    """vidjax's 3D network in PyTorch's own layers. GroupNorm stands for its scaling of a clip."""
    clips, frames, side, width, depth = worker.VOLUMES[size]
    nn = torch.nn

    def layer(inputs: int, outputs: int, stride: int = 1) -> list[torch.nn.Module]:
        conv = nn.Conv3d(inputs, outputs, 3, (1, stride, stride), 1, bias=False)
        return [conv, nn.GroupNorm(1, outputs), nn.ReLU(inplace=True)]

    layers = layer(6, width, stride=2)
    for inputs in (width, 2 * width, 4 * width):
        for place in range(depth):
            layers += layer(2 * inputs if place else inputs, 2 * inputs)
        layers.append(nn.MaxPool3d(2, ceil_mode=True))
    layers += [
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        nn.Linear(8 * width, worker.HIDDEN),
        nn.ReLU(),
    ]
    network = nn.Sequential(*layers, nn.Dropout(), nn.Linear(worker.HIDDEN, worker.CLASSES))
    optimizer = torch.optim.Adam(network.parameters(), 1e-4, fused=True)
    pixels = torch.randint(255, (clips, frames, side, side, 3), dtype=torch.uint8)

    def train(layout: torch.memory_format) -> int:
        network.to(memory_format=layout)
        for _ in range(worker.STEPS_A_ROUND[size]):
            x = pixels.permute(0, 4, 1, 2, 3) / 64 - 1.8
            change = x - x.mean(2, keepdim=True)
            change *= (change.square().mean((1, 2, 3, 4), keepdim=True) + 1e-3).rsqrt()
            x = torch.cat([x, change], 1).contiguous(memory_format=layout)
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x), torch.zeros(clips, dtype=torch.long)).backward()
            optimizer.step()
        return worker.STEPS_A_ROUND[size]

    layouts = (torch.channels_last_3d, torch.contiguous_format)
    layout = worker.fastest({layout: partial(train, layout) for layout in layouts})
    return {"steps": partial(train, layout)}, str(layout)


def finetune(backbone: str, _: Path) -> worker.Setup:
    """The mean of a clip's features is classified, and BatchNorm keeps its statistics."""
    clips, frames, side = worker.TUNING_CLIPS, worker.TUNING_FRAMES, worker.TUNING_SIDE
    if backbone == "resnet50":
        network = timm.create_model(backbone, num_classes=0)
        tuned = [network.layer3, network.layer4]
    else:
        network = timm.create_model("vit_small_patch14_dinov2", num_classes=0, img_size=side)
        tuned = [network.blocks[6:], network.norm]
    network.eval().requires_grad_(False)
    linear = torch.nn.Linear(network.num_features, worker.CLASSES)
    head = torch.nn.Sequential(torch.nn.Dropout(), linear)
    trainable = torch.nn.ModuleList([*tuned, head]).requires_grad_(True)
    optimizer = torch.optim.Adam(trainable.parameters(), 1e-4, fused=True)
    pixels = torch.randint(255, (clips * frames, side, side, 3), dtype=torch.uint8)

    def train(layout: torch.memory_format, steps: int) -> int:
        network.to(memory_format=layout)
        for _ in range(steps):
            x = (pixels.permute(0, 3, 1, 2) / 255 - 0.45) / 0.225
            features = network(x.contiguous(memory_format=layout))
            logits = head(features.unflatten(0, (clips, frames)).mean(1))
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, torch.arange(clips)).backward()
            optimizer.step()
        return steps

    layouts = (torch.channels_last, torch.contiguous_format)
    layout = worker.fastest({layout: partial(train, layout, 1) for layout in layouts})
    return {"steps": partial(train, layout, worker.TUNING_STEPS)}, str(layout)
