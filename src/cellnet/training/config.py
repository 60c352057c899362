"""The hyperparameters of a training run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingConfig:
    epochs: int | None  # None: derived from the size of the data set
    batch_size: int
    optimizer: str
    learning_rates: tuple[float, ...]  # one for each run; the first is the main run's
    schedule: str
    loss: str
    momentum: float
    weight_decay: float
    dropout: float
    input_dropout: float
    init_range: tuple[float, float] | None
    shuffle: bool
    seed: int
    max_shift: int = 0  # augmentation: images are translated by up to this many pixels
    validation_fraction: float = 0
    patience: int = 0  # the number of epochs without a lower validation loss after which training stops
