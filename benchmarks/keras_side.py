"""Keras on TensorFlow: at its best batch size, and the paper's way, a frame at a time."""

from functools import partial
from pathlib import Path

import keras
import numpy as np
from keras import layers

from benchmarks import opencv, worker


def features(backbone: str, folder: Path) -> worker.Setup:
    size, apps = worker.SIZES[backbone], keras.applications
    build, module = {
        "vgg16": (apps.VGG16, apps.vgg16),
        "vgg19": (apps.VGG19, apps.vgg19),
        "resnet50": (apps.ResNet50, apps.resnet),
        "densenet121": (apps.DenseNet121, apps.densenet),
    }[backbone]
    inputs = keras.Input((size, size, 3))
    network = build(weights=None, include_top=False, pooling="avg", input_shape=(size, size, 3))
    model = keras.Model(inputs, network(module.preprocess_input(inputs)))
    frames = np.random.randint(0, 255, (worker.frames_a_round(backbone), size, size, 3), np.uint8)

    def embed(images: np.ndarray, batch: int) -> int:
        for first in range(0, len(images), batch):
            model.predict_on_batch(images[first : first + batch])
        return len(images)

    def papers_way() -> int:
        # One video is enough: nothing is shared between frames, let alone videos.
        clip = opencv.read(worker.videos(folder, backbone)[0], size)
        for frame in clip:
            model.predict(frame[None], verbose=0)
        return len(clip)

    batch = worker.fastest(
        {b: partial(embed, frames[: max(b, len(frames) // 8)], b) for b in (1, 4, 8, 16)}
    )
    return {"backbone": partial(embed, frames, batch), "videos": papers_way}, f"batch {batch}"


def head(name: str, folder: Path) -> worker.Setup:
    x = inputs = keras.Input((worker.FRAMES, worker.FEATURES))
    if name == "transformer":
        x = Positions()(x)
        attended = layers.MultiHeadAttention(1, worker.FEATURES, dropout=0.3)(x, x)
        x = layers.LayerNormalization()(x + attended)
        x = layers.LayerNormalization()(
            x + layers.Dense(worker.FEATURES)(layers.Dense(4, "gelu")(x))
        )
        x = layers.GlobalMaxPooling1D()(x)
    else:
        x = {"rnn": layers.SimpleRNN, "gru": layers.GRU, "lstm": layers.LSTM}[name](worker.HIDDEN)(
            x
        )
    model = keras.Model(inputs, layers.Dense(worker.CLASSES, "softmax")(layers.Dropout(0.5)(x)))
    model.compile(
        keras.optimizers.Adam(1e-4), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    clips = np.stack([np.load(file) for file in sorted(folder.glob("*.npy"))])
    labels = np.arange(len(clips)) % worker.CLASSES
    train, validation = (
        (clips[part], labels[part]) for part in (np.s_[: worker.TRAIN], np.s_[worker.TRAIN :])
    )

    def fit(wait: worker.Pause) -> None:
        pause = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: wait())
        model.fit(
            *train,
            worker.BATCH,
            epochs=1000,
            validation_data=validation,
            callbacks=[pause],
            verbose=0,
        )

    return {"epoch": worker.epochs_of(fit)}, f"batch {worker.BATCH}"


class Positions(keras.Layer):
    def build(self, shape: tuple[int, ...]) -> None:
        self.table = self.add_weight(shape[1:], "uniform")

    def call(self, x: keras.KerasTensor) -> keras.KerasTensor:
        return x + self.table
