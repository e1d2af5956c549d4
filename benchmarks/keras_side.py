"""Keras on TensorFlow, for the heads."""

from pathlib import Path

import keras
import numpy as np
from keras import layers

from benchmarks import worker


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
