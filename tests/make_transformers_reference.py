"""Writes what Transformers makes of synthetic clips and sentences, for the parity tests.

It uses the real weights, and tiny checkpoints of unusual sizes with seeded random ones. Run it in
the peers' environment (`make peers`). It imports nothing of vidjax.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from make_reference import pictures, random_tensor
from safetensors.numpy import load_file, save_file

FILE = Path(__file__).parent / "fixtures" / "transformers_features.npz"
SENTENCES = [
    "a dog",
    "Coloured RINGS,  on a checked cloth!",
    "un café près de l'église",
]
TINY_PREPROCESSOR = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.3, 0.2, 0.4], "resample": 2}
TINY_WORDS = ["<pad>", "<unk>", "red", "green", "blue", "a", "picture", "<end>"]
TINY_SENTENCES = {"red": [2, 7], "a blue picture": [5, 4, 6, 7]}


def clip(frames, size):
    """Returns frames in which one pattern slides and fades into another."""
    first, second = pictures(size).astype(int)
    mixed = [(first * (frames - n) + second * n) // frames for n in range(frames)]
    return np.uint8([np.roll(frame, 5 * n, axis=1) for n, frame in enumerate(mixed)])


def normalized(frames, processor=None):
    import torch

    given = processor.to_dict() if processor else TINY_PREPROCESSOR
    x = (frames / 255 - given["image_mean"]) / given["image_std"]
    return torch.from_numpy(x).float().permute(0, 3, 1, 2)


def xclip(repo="microsoft/xclip-base-patch32"):
    from transformers import AutoProcessor, XCLIPModel

    model, processor = XCLIPModel.from_pretrained(repo), AutoProcessor.from_pretrained(repo)
    words = processor.tokenizer(SENTENCES, padding=True, return_tensors="pt")
    x = normalized(clip(8, 224), processor.image_processor)
    output = model(**words, pixel_values=x[None])
    found = {
        "xclip-frames": output.vision_model_output.pooler_output,
        "xclip-clip": output.video_embeds[0],
        "xclip-sentences": model.text_projection(output.text_model_output.pooler_output),
        "xclip-logits": output.logits_per_video[0],
    }
    for layer in model.vision_model.encoder.layers:
        layer.num_frames = 3
    x = normalized(clip(3, 128), processor.image_processor)
    found["xclip-three-small"] = model.vision_model(x, interpolate_pos_encoding=True).pooler_output
    return found


def siglip(repo="google/siglip-base-patch16-224"):
    from transformers import AutoProcessor, SiglipModel

    model, processor = SiglipModel.from_pretrained(repo), AutoProcessor.from_pretrained(repo)
    words = processor.tokenizer(SENTENCES, padding="max_length", return_tensors="pt")
    output = model(words.input_ids, normalized(clip(2, 224), processor.image_processor))
    return {
        "siglip-frames": output.vision_model_output.pooler_output,
        "siglip-sentences": output.text_model_output.pooler_output,
        "siglip-logits": output.logits_per_image,
    }


def vjepa2(repo="facebook/vjepa2-vitl-fpc64-256"):
    from transformers import AutoVideoProcessor, VJEPA2Model

    # Transformers takes the patches' positions from crop_size, and not from the frames.
    model = VJEPA2Model.from_pretrained(repo, crop_size=48)
    x = normalized(clip(6, 48), AutoVideoProcessor.from_pretrained(repo))
    tokens = model(x[None], skip_predictor=True).last_hidden_state
    return {"vjepa2-moments": tokens.reshape(3, 9, -1).mean(1)}


def tiny(name, kind, **config):
    """Returns a model with seeded weights, and the config and shapes that its files have."""
    with tempfile.TemporaryDirectory() as folder:
        kind(kind.config_class(**config)).save_pretrained(folder)
        file = f"{folder}/model.safetensors"
        shapes = {key: tensor.shape for key, tensor in load_file(file).items()}
        save_file({k: np.array(random_tensor(k, shape), "f") for k, shape in shapes.items()}, file)
        saved = {"config": json.loads(Path(folder, "config.json").read_text()), "shapes": shapes}
        return kind.from_pretrained(folder), {f"tiny-{name}-files": json.dumps(saved).encode()}


def tiny_families():
    import torch
    import transformers

    blocks = dict(hidden_size=48, num_hidden_layers=2, num_attention_heads=3)
    vision = blocks | dict(intermediate_size=40, image_size=32, patch_size=8)
    text = dict(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=20)
    text |= dict(vocab_size=8, max_position_embeddings=12, bos_token_id=0, eos_token_id=7)
    ids = torch.tensor([row + [0] * (12 - len(row)) for row in TINY_SENTENCES.values()])
    x = normalized(clip(4, 32))

    multiframe = dict(mit_hidden_size=24, mit_intermediate_size=28, mit_num_attention_heads=4)
    model, found = tiny(
        "xclip",
        transformers.XCLIPModel,
        vision_config=vision | multiframe | dict(num_frames=4, mit_num_hidden_layers=2),
        text_config=text,
        projection_dim=24,
        prompt_layers=1,
        prompt_num_attention_heads=2,
    )
    output = model(ids, x[None])
    found["tiny-xclip"] = output.vision_model_output.pooler_output
    found["tiny-xclip-clip"] = output.video_embeds
    found["tiny-xclip-sentences"] = model.text_projection(output.text_model_output.pooler_output)

    # As in the So400m checkpoints, the patches do not fill the picture.
    siglip = dict(vision_config=vision | dict(patch_size=7))
    siglip["text_config"] = text | dict(projection_size=48)
    model, files = tiny("siglip", transformers.SiglipModel, **siglip)
    output = model(ids, x)
    found |= files | {"tiny-siglip": output.vision_model_output.pooler_output}
    found["tiny-siglip-sentences"] = output.text_model_output.pooler_output

    vjepa2 = blocks | dict(crop_size=32, patch_size=8, mlp_ratio=48 / 11, num_pooler_layers=1)
    vjepa2 |= dict(pred_hidden_size=12, pred_num_attention_heads=2, pred_num_hidden_layers=1)
    model, files = tiny("vjepa2", transformers.VJEPA2ForVideoClassification, **vjepa2)
    tokens = model.vjepa2(x[None], skip_predictor=True).last_hidden_state
    found |= files | {"tiny-vjepa2": tokens.reshape(2, 16, -1).mean(1)}

    for name, kind, registers in [
        ("dinov2", transformers.Dinov2ForImageClassification, 0),
        ("registers", transformers.Dinov2WithRegistersModel, 4),
    ]:
        model, files = tiny(name, kind, **blocks, image_size=56, patch_size=8, mlp_ratio=2)
        tokens = model.base_model(x).last_hidden_state
        pooled = torch.cat([tokens[:, 0], tokens[:, 1 + registers :].mean(1)], 1)
        found |= files | {f"tiny-{name}": pooled}
    return found


def main():
    import torch

    with torch.inference_mode():
        found = xclip() | siglip() | vjepa2() | tiny_families()
    np.savez_compressed(FILE, **{name: np.asarray(value) for name, value in found.items()})


if __name__ == "__main__":
    main()
