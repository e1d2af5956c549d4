"""DETR (Carion et al., 2020), which finds COCO's objects, and its checkpoint's names."""

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, UInt8

from vidjax.models.attention import Attention, Tokens
from vidjax.models.backbones import BackboneSpec, timm_names
from vidjax.models.backbones.base import conv
from vidjax.models.backbones.resnet import ResNet

WIDTH, HEADS, DEPTH, HIDDEN, QUERIES, CLASSES = 256, 8, 6, 2048, 100, 92
PERSON = 1
REPO = "facebook/detr-resnet-50"


class Layer(nnx.Module):
    """A layer of the encoder, or with attention to the picture, of the decoder."""

    def __init__(self, decodes: bool, rngs: nnx.Rngs):
        self.self_attn, self.self_attn_layer_norm = Attention(WIDTH, HEADS, rngs), _norm(rngs)
        if decodes:
            self.encoder_attn = Attention(WIDTH, HEADS, rngs)
            self.encoder_attn_layer_norm = _norm(rngs)
        self.fc1, self.fc2 = (
            nnx.Linear(WIDTH, HIDDEN, rngs=rngs),
            nnx.Linear(HIDDEN, WIDTH, rngs=rngs),
        )
        self.final_layer_norm = _norm(rngs)

    def __call__(
        self, x: Tokens, positions: Array, picture: tuple[Tokens, Tokens] | None = None
    ) -> Tokens:
        """`picture` holds the encoder's keys and values."""
        x = self.self_attn_layer_norm(x + self.self_attn(x + positions, x + positions, x))
        if picture is not None:
            x = self.encoder_attn_layer_norm(x + self.encoder_attn(x + positions, *picture))
        return self.final_layer_norm(x + self.fc2(nnx.relu(self.fc1(x))))


def _norm(rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(WIDTH, epsilon=1e-5, rngs=rngs)


def _positions(height: int, width: int) -> Float[np.ndarray, "tokens width"]:
    """Returns sines and cosines of each cell's row and then its column, at many wavelengths."""
    places = (np.indices((height, width)).reshape(2, -1).T + 1) / (height, width) * 2 * np.pi
    angles = places[..., None] / 10_000 ** (np.arange(WIDTH // 4) / (WIDTH // 4))
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(-1, WIDTH)


class DETR(nnx.Module):
    def __init__(self, rngs: nnx.Rngs):
        self.backbone = ResNet((3, 4, 6, 3), True, rngs)
        self.input_projection = conv(2048, WIDTH, 1, bias=True, rngs=rngs)
        self.encoder = nnx.List([Layer(False, rngs) for _ in range(DEPTH)])
        self.decoder = nnx.List([Layer(True, rngs) for _ in range(DEPTH)])
        self.queries, self.norm = nnx.Embed(QUERIES, WIDTH, rngs=rngs), _norm(rngs)
        self.classify = nnx.Linear(WIDTH, CLASSES, rngs=rngs)
        self.locate = nnx.List([nnx.Linear(WIDTH, n, rngs=rngs) for n in (WIDTH, WIDTH, 4)])

    def __call__(
        self, images: UInt8[Array, "images height width 3"]
    ) -> tuple[Float[Array, "images queries classes"], Float[Array, "images queries 4"]]:
        """Returns probabilities, and left, top, right and bottom as shares of the picture."""
        maps = self.input_projection(self.backbone.unpooled(images))
        picture = maps.reshape(len(maps), -1, WIDTH)
        places = jnp.asarray(_positions(*maps.shape[1:3]))
        for layer in self.encoder:
            picture = layer(picture, places)
        x = jnp.zeros((len(maps), QUERIES, WIDTH))
        for layer in self.decoder:
            x = layer(x, self.queries.embedding[...], (picture + places, picture))
        x, (first, second, last) = self.norm(x), self.locate
        centre, size = jnp.split(nnx.sigmoid(last(nnx.relu(second(nnx.relu(first(x)))))), 2, -1)
        return nnx.softmax(self.classify(x)), jnp.concatenate(
            [centre - size / 2, centre + size / 2], -1
        )


def _layer_name(path: timm_names.LayerPath) -> str:
    match path:
        case ("backbone", *rest):
            return f"model.backbone.conv_encoder.model.{timm_names.resnet(rest)}"
        case ("encoder" | "decoder" as side, layer, part, *projection):
            names = {
                "query": ".q_proj",
                "key": ".k_proj",
                "value": ".v_proj",
                "output": ".out_proj",
            }
            return f"model.{side}.layers.{layer}.{part}" + "".join(
                names[str(p)] for p in projection
            )
        case ("locate", layer):
            return f"bbox_predictor.layers.{layer}"
    return {
        "input_projection": "model.input_projection",
        "queries": "model.query_position_embeddings",
        "norm": "model.decoder.layernorm",
        "classify": "class_labels_classifier",
    }[str(path[0])]


SPEC = BackboneSpec(DETR, REPO, _layer_name)
