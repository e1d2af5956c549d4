"""What every backbone has in common, and the layers they are made of."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, UInt8

from vidjax.data.batches import Clips, Features

Maps = Float[Array, "images height width channels"]
Volumes = Float[Array, "clips frames height width channels"]
Stage = Callable[..., Any]  # from Maps to Maps; or in a ClipBackbone, with a mask beside Volumes
StageWrapper = Callable[[Stage], Stage]  # changes how a stage is computed, and not its result
Size = int | tuple[int, int]  # of a kernel: square, or its height and width


def as_it_is(stage: Stage) -> Stage:
    return stage


def traced_once(stage: Stage) -> Stage:
    """Returns a stage that shares its trace with all of the same form, as a Transformer's are."""
    holds_function = any(map(callable, jax.tree.leaves(stage)))
    return stage if holds_function else functools.partial(apply_stage, stage)


@jax.jit
def apply_stage(stage: Stage, *inputs: Any) -> Any:
    return stage(*inputs)


class Backbone(nnx.Module):
    """An image network without its classifier, which reads each frame of a clip alone.

    It owns its input size and normalisation. If it has a dataclass `Settings`, each field of that
    is a key `model.NAME`, and it is built from `(settings, rngs)` and not from `rngs` alone.
    """

    input_size: int = 224
    min_size: int = 32
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    interpolation: str = "area"  # with which frames are scaled, as in `read_video`
    uses_times: ClassVar[bool] = False  # whether its output depends on the frames' times
    takes_one_frame: ClassVar[bool] = True  # whether a still need not be padded to a clip
    explained_stage: ClassVar[int] = -1  # the last whose maps reach the features, for Grad-CAM

    def stages(self) -> dict[str, Stage]:
        """Returns the network's parts by name, in the order in which they apply."""
        raise NotImplementedError

    def normalize(self, images: UInt8[Array, "images height width 3"]) -> Maps:
        return (images / 255 - jnp.array(self.mean)) / jnp.array(self.std)

    def pool(self, x: Maps) -> Float[Array, "images features"]:
        return x.mean(axis=(1, 2))

    def maps(self, x: Maps) -> Maps:
        """Returns the last stage's output, for square images, laid out over the picture."""
        return x

    def features(self, x: Maps, grid: int = 0) -> Float[Array, "images features"]:
        """Returns the last stage's output pooled, or as `grid` x `grid` cells in one vector."""
        if not grid:
            return self.pool(x)
        x = self.maps(x)
        return jax.image.resize(x, (x.shape[0], grid, grid, x.shape[-1]), "linear").reshape(
            x.shape[0], -1
        )

    def __call__(
        self, images: UInt8[Array, "images height width 3"], grid: int = 0
    ) -> Float[Array, "images features"]:
        return self.features(self.unpooled(images), grid)

    def unpooled(self, images: UInt8[Array, "images height width 3"]) -> Maps:
        x = self.normalize(images)
        for stage in self.stages().values():
            x = stage(x)
        return x

    def frames_a_piece(self, num_frames: int) -> int:
        """Returns how many of a clip's frames it needs together."""
        return 1

    def encode(
        self,
        clips: Clips,
        dtype: str = "float32",
        wrap_stage: StageWrapper = as_it_is,
        rngs: nnx.Rngs | None = None,
    ) -> list[Features]:
        """Returns the output of each stage."""
        images = clips.frames.reshape(-1, *clips.frames.shape[2:])
        x = self.normalize(images).astype(dtype)
        outputs = []
        for stage in self.stages().values():
            x = wrap_stage(stage)(x)
            values = x.reshape(*clips.mask.shape, *x.shape[1:])
            outputs.append(Features(values, clips.mask, clips.times))
        return outputs

    def after(self, stage: Stage, before: Features) -> Features:
        """Returns one stage's output, given that of the stage before it."""
        x = stage(before.values.reshape(-1, *before.values.shape[2:]))
        return before._replace(values=x.reshape(*before.mask.shape, *x.shape[1:]))

    def pooled(self, last: Features, grid: int = 0) -> Features:
        """Returns the last stage's output as one float32 vector for each moment."""
        # Fused with a bfloat16 convolution, the mean comes out as NaN on the CPU in JAX 0.12.1.
        values = jax.lax.optimization_barrier(last.values).astype(jnp.float32)
        vectors = self.features(values.reshape(-1, *values.shape[2:]), grid)
        return last._replace(values=vectors.reshape(*last.mask.shape, -1))

    def summarize(self, stage_outputs: Sequence[Features]) -> Float[Array, "clips width"] | None:
        """Returns a vector in which unfamiliar clips stand apart, if it beats the mean features."""
        return None


class ClipBackbone(Backbone):
    """A network that reads whole clips, and so can see motion.

    Each stage takes `[clips, frames, height, width, channels]` and a mask `[clips, frames]`, and
    returns both. It may merge frames into fewer moments, and padding must not change the real ones.
    """

    takes_one_frame = False

    def prepare(self, clips: Clips, rngs: nnx.Rngs | None) -> Any:
        """Returns what the first stage reads. `rngs` is given in training only."""
        return jnp.where(clips.mask[..., None, None, None], self.normalize(clips.frames), 0)

    def frames_a_piece(self, num_frames: int) -> int:
        return num_frames

    def encode(
        self,
        clips: Clips,
        dtype: str = "float32",
        wrap_stage: StageWrapper = as_it_is,
        rngs: nnx.Rngs | None = None,
    ) -> list[Features]:
        x = jax.tree.map(lambda part: part.astype(dtype), self.prepare(clips, rngs))
        mask = clips.mask
        outputs = []
        for stage in self.stages().values():
            x, mask = wrap_stage(stage)(x, mask)
            outputs.append(Features(x, mask, _times_of(mask.shape[1], clips.times)))
        return outputs

    def after(self, stage: Stage, before: Features) -> Features:
        x, mask = stage(before.values, before.mask)
        return Features(x, mask, _times_of(mask.shape[1], before.times))


def _times_of(moments: int, times: Float[Array, "clips frames"]) -> Float[Array, "clips moments"]:
    """Returns the time of the first frame of each moment."""
    return times[:, first_frames(moments, times.shape[1])]


def first_frames(moments: int, frames: int) -> Int[np.ndarray, " moments"]:
    """Returns the frame at which each moment begins, where a backbone has merged frames."""
    return np.arange(moments) * frames // moments


def conv(
    inputs: int,
    outputs: int,
    size: Size,
    stride: int = 1,
    *,
    bias: bool = False,
    padded: bool = True,
    rngs: nnx.Rngs,
) -> nnx.Conv:
    """Returns a convolution padded as PyTorch pads it; "SAME" differs when there is a stride."""
    sides = (size, size) if isinstance(size, int) else size
    padding = tuple((side // 2, side // 2) if padded else (0, 0) for side in sides)
    return nnx.Conv(inputs, outputs, sides, stride, padding=padding, use_bias=bias, rngs=rngs)


def norm(channels: int, rngs: nnx.Rngs, epsilon: float = 1e-5) -> nnx.BatchNorm:
    """Returns a BatchNorm that keeps its pretrained statistics."""
    return nnx.BatchNorm(channels, use_running_average=True, epsilon=epsilon, rngs=rngs)


def windows(x: Maps, size: Sequence[int], strides: Sequence[int]) -> list[Maps]:
    """Returns what each cell of a sliding window sees as it moves, row by row."""
    bottom, right = x.shape[1] - size[0] + 1, x.shape[2] - size[1] + 1
    cells = itertools.product(*map(range, size))
    return [x[:, y : y + bottom : strides[0], z : z + right : strides[1]] for y, z in cells]


def max_pool(x: Maps, size: int, padding: int = 0) -> Maps:
    """Pools with a stride of 2, as maxima of slices, which a CPU runs faster than a pooling."""
    sides = (padding, padding)
    x = jnp.pad(x, ((0, 0), sides, sides, (0, 0)), constant_values=-jnp.inf)
    return functools.reduce(jnp.maximum, windows(x, (size, size), (2, 2)))


class ConvNorm(nnx.Module):
    """A convolution and the BatchNorm after it."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: Size,
        stride: int = 1,
        *,
        padded: bool = True,
        epsilon: float = 1e-5,
        rngs: nnx.Rngs,
    ):
        self.conv = conv(inputs, outputs, size, stride, padded=padded, rngs=rngs)
        self.norm = norm(outputs, rngs, epsilon)

    def __call__(self, x: Maps) -> Maps:
        return self.norm(self.conv(x))


class Stem(nnx.Module):
    """The first layers of ResNet and DenseNet, which quarter the width and height."""

    def __init__(self, rngs: nnx.Rngs):
        self.conv = ConvNorm(3, 64, 7, stride=2, rngs=rngs)

    def __call__(self, x: Maps) -> Maps:
        return max_pool(nnx.relu(self.conv(x)), 3, padding=1)
