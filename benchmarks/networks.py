"""The backbones as timm and Transformers define them, from uint8 frames to features."""

import timm
import torch
import transformers

from benchmarks import worker

_TIMM_NAMES = {"inceptionv3": "inception_v3"}


class Network(torch.nn.Module):
    """A backbone with random weights. Its batches are of pieces: single frames, or whole clips."""

    def __init__(self, backbone: str):
        super().__init__()
        self.backbone = backbone
        self.layers = _layers(backbone)
        self.register_buffer("mean", torch.full((3, 1, 1), 0.45))
        self.register_buffer("std", torch.full((3, 1, 1), 0.225))
        self.eval().requires_grad_(False)

    def forward(self, pieces: torch.Tensor) -> torch.Tensor:
        return self.of_pixel_values((pieces.permute(0, 1, 4, 2, 3) / 255 - self.mean) / self.std)

    def of_pixel_values(self, x: torch.Tensor) -> torch.Tensor:
        if self.backbone.startswith("vjepa2"):
            return self.layers(x, skip_predictor=True).last_hidden_state.mean(1)
        images = x.flatten(0, 1)
        if not isinstance(self.layers, transformers.PreTrainedModel):
            return self.layers.forward_features(images).mean((2, 3))
        return self.layers(images).pooler_output


def _layers(backbone: str) -> torch.nn.Module:
    if backbone == "dinov2-small":
        sizes = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=336)
        return transformers.Dinov2Model(sizes)
    if backbone == "siglip-base":
        return transformers.SiglipVisionModel(transformers.SiglipVisionConfig())
    if backbone == "xclip-base":
        frames = worker.BACKBONES[backbone].frames_a_piece
        return transformers.XCLIPVisionModel(transformers.XCLIPVisionConfig(num_frames=frames))
    if backbone == "vjepa2-large":
        return transformers.VJEPA2Model(transformers.VJEPA2Config())
    network = timm.create_model(_TIMM_NAMES.get(backbone, backbone))
    network.reset_classifier(0)
    network.pre_logits = torch.nn.Identity()  # VGG's dense layers, which would only take memory
    return network
