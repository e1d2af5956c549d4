"""ResNet (He et al., 2016), with the stride on the 3x3 convolution as in torchvision."""

from flax import nnx

from vidjax.models.backbones.base import Backbone, ConvNorm, Maps, Stage, Stem


class Block(nnx.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, bottleneck: bool, rngs: nnx.Rngs):
        if bottleneck:
            narrow = outputs // 4
            shapes = [(inputs, narrow, 1, 1), (narrow, narrow, 3, stride), (narrow, outputs, 1, 1)]
        else:
            shapes = [(inputs, outputs, 3, stride), (outputs, outputs, 3, 1)]
        self.convs = nnx.List([ConvNorm(*shape, rngs=rngs) for shape in shapes])
        reshapes = stride != 1 or inputs != outputs
        self.shortcut = ConvNorm(inputs, outputs, 1, stride, rngs=rngs) if reshapes else None

    def __call__(self, x: Maps) -> Maps:
        y = self.convs[0](x)
        for layer in self.convs[1:]:
            y = layer(nnx.relu(y))
        return nnx.relu(y + (x if self.shortcut is None else self.shortcut(x)))


class ResNet(Backbone):
    interpolation = "bicubic"

    def __init__(self, depths: tuple[int, ...], bottleneck: bool, rngs: nnx.Rngs):
        self.stem = Stem(rngs)
        self.layers = nnx.List[nnx.Sequential]()
        inputs = 64
        for level, depth in enumerate(depths):
            outputs = (256 if bottleneck else 64) * 2**level
            first = Block(inputs, outputs, 2 if level else 1, bottleneck, rngs)
            rest = [Block(outputs, outputs, 1, bottleneck, rngs) for _ in range(depth - 1)]
            self.layers.append(nnx.Sequential(first, *rest))
            inputs = outputs

    def stages(self) -> dict[str, Stage]:
        layers = {f"layer{number}": layer for number, layer in enumerate(self.layers, 1)}
        return {"stem": self.stem, **layers}
