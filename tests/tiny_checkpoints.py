"""Folders as Transformers saves them, of each family's network at a tiny size."""

import json

import make_transformers_reference as reference
import numpy as np
import safetensors.numpy
import tokenizers

from vidjax.models.weights import random_tensor

# The value of model.backbone that each goes with.
BACKBONES = {
    "xclip": "xclip-base",
    "siglip": "siglip-base",
    "vjepa2": "vjepa2-large",
    "dinov2": "dinov2-small",
    "registers": "dinov2-small",
}


def write(folder, name, shards=1):
    """Writes a checkpoint whose tokenizer knows the words in `reference.TINY_WORDS`."""
    saved = json.loads(np.load(reference.FILE)[f"tiny-{name}-files"].item())
    tensors = {key: np.asarray(random_tensor(key, shape)) for key, shape in saved["shapes"].items()}
    documents = {
        "config.json": saved["config"],
        "preprocessor_config.json": reference.TINY_PREPROCESSOR,
        "tokenizer_config.json": {"pad_token": "<pad>"},
    }
    files = dict.fromkeys(tensors, "model.safetensors")
    if shards > 1:
        files = {key: f"model-{n % shards}.safetensors" for n, key in enumerate(tensors)}
        documents["model.safetensors.index.json"] = {"weight_map": files}

    folder.mkdir(parents=True)
    for file in set(files.values()):
        own = {key: tensor for key, tensor in tensors.items() if files[key] == file}
        safetensors.numpy.save_file(own, folder / file)
    for file, document in documents.items():
        (folder / file).write_text(json.dumps(document))
    _tokenizer().save(str(folder / "tokenizer.json"))
    return folder


def _tokenizer():
    numbers = {word: number for number, word in enumerate(reference.TINY_WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "<unk>"))
    tokenizer.add_special_tokens(["<pad>", "<end>"])
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        single="$A <end>", special_tokens=[("<end>", numbers["<end>"])]
    )
    return tokenizer
