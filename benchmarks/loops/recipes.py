"""The manual's three recipes. Each trains a network in place, on batches drawn by the weights."""

import logging
import tempfile
from typing import NamedTuple

import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset, WeightedRandomSampler

from unspur.neural import nuisance_penalty


class Training(NamedTuple):
    X: torch.Tensor
    y: torch.Tensor
    z: torch.Tensor
    weights: torch.Tensor
    is_penalised: bool
    steps: int
    batch_size: int
    learning_rate: float

    def loss(self, logits, y, z):
        loss = cross_entropy(logits, y)
        return loss + nuisance_penalty(logits, y, nuisance=z) if self.is_penalised else loss

    def drawn(self) -> WeightedRandomSampler:
        return WeightedRandomSampler(self.weights, self.steps * self.batch_size)

    def loader(self) -> DataLoader:
        return DataLoader(TensorDataset(self.X, self.y, self.z), self.batch_size, sampler=self.drawn())


def plain_loop(network: nn.Module, training: Training) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), training.learning_rate)
    for X, y, z in training.loader():
        optimiser.zero_grad()
        training.loss(network(X), y, z).backward()
        optimiser.step()


def with_lightning(network: nn.Module, training: Training) -> None:
    import lightning

    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network

        def training_step(self, batch):
            return training.loss(self.network(batch[0]), *batch[1:])

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), training.learning_rate)

    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    lightning.Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(Classifier(), training.loader())


def with_trainer(network: nn.Module, training: Training) -> None:
    from transformers import PrinterCallback, Trainer, TrainingArguments

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network

        def forward(self, inputs, labels=None):
            return {"logits": self.network(inputs)}

    labels = torch.stack([training.y, training.z], dim=1)
    rows = [{"inputs": training.X[row], "labels": labels[row]} for row in training.drawn()]
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder,
            num_train_epochs=1,
            per_device_train_batch_size=training.batch_size,
            learning_rate=training.learning_rate,
            save_strategy="no",
            use_cpu=True,
            disable_tqdm=True,
        )
        trainer = Trainer(
            Model(),
            settings,
            train_dataset=rows,
            compute_loss_func=lambda outputs, labels, **_: training.loss(outputs["logits"], *labels.T),
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()


RECIPES = {"plain loop": plain_loop, "Lightning": with_lightning, "Trainer": with_trainer}
