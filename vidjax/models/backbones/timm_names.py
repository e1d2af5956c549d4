"""Where each of our layers lies in timm's checkpoints."""

from collections.abc import Sequence

from vidjax.models.backbones.inception import BLOCKS

LayerPath = Sequence[str | int]

UNUSED = ("fc.", "classifier.", "pre_logits.", "head.", "AuxLogits.")


def own(path: LayerPath) -> str:
    """For a backbone whose file names its layers as the module does."""
    return ".".join(map(str, path))


def vgg(depths: tuple[int, ...], path: LayerPath) -> str:
    match path:
        case ("blocks", int(block), "convs", int(layer)):
            # timm numbers the convolutions, ReLUs and poolings in one sequence.
            return f"features.{2 * (sum(depths[:block]) + layer) + block}"
    raise KeyError(path)


def resnet(path: LayerPath) -> str:
    kind = "conv" if path[-1] == "conv" else "bn"
    match path[:-1]:
        case ("stem", "conv"):
            return f"{kind}1"
        case ("layers", int(level), "layers", block, "convs", int(layer)):
            return f"layer{level + 1}.{block}.{kind}{layer + 1}"
        case ("layers", int(level), "layers", block, "shortcut"):
            return f"layer{level + 1}.{block}.downsample.{0 if kind == 'conv' else 1}"
    raise KeyError(path)


def densenet(path: LayerPath) -> str:
    match path:
        case ("stem", "conv", kind):
            return f"features.{kind}0"
        case ("blocks", int(block), "layers", int(layer), *part):
            names = {
                "norm": "norm1",
                "squeeze.conv": "conv1",
                "squeeze.norm": "norm2",
                "grow": "conv2",
            }
            return f"features.denseblock{block + 1}.denselayer{layer + 1}.{names[own(part)]}"
        case ("blocks", 3, "norm"):
            return "features.norm5"
        case ("blocks", int(block), part):
            return f"features.transition{block + 1}.{'norm' if part == 'norm' else 'conv'}"
    raise KeyError(path)


def inception(path: LayerPath) -> str:
    kind = "conv" if path[-1] == "conv" else "bn"
    match path[:-1]:
        case ("stem", "convs", int(layer)):
            return f"Conv2d_{'1a_3x3 2a_3x3 2b_3x3 3b_1x1 4a_3x3'.split()[layer]}.{kind}"
        case ("blocks", int(place), "branches", str(branch), part, int(layer)):
            block = list(BLOCKS)[place]
            depth, forks = len(BLOCKS[block][branch]), block > "7a" and "3" in branch
            number = f"_{depth + 1}{'ab'[layer]}" if part == "fork" else f"_{layer + 1}"
            return f"Mixed_{block}.branch{branch}{number if depth > 1 or forks else ''}.{kind}"
    raise KeyError(path)
