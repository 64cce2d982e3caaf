"""The options of `unspur fit` that choose the estimator, and which of them go together."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import UnspurError
from .._estimators.nurd import NuRDClassifier, NuRDRegressor
from .messages import refuse


@dataclass(frozen=True)
class Method:
    learner: str
    encoder: str | None
    epochs: int | None
    device: str | None
    jobs: int | None
    keep_nuisance: bool
    base_score: list[str]
    fine_tune: str | None
    last_blocks: int | None
    checkpoint: Path | None

    def is_network(self, has_images: bool) -> bool:
        return self.learner == "network" or bool(self.fine_tune) or (has_images and self.encoder is None)

    def check(self, has_images: bool) -> None:
        """Refuse the options that the estimator would ignore."""
        if self.fine_tune:
            refuse(
                {"--encoder": self.encoder, f"--learner {self.learner}": self.learner in ("linear", "trees")},
                "--fine-tune trains that network itself",
            )
        else:
            refuse({"--last-blocks": self.last_blocks}, "nothing is fine-tuned without --fine-tune")
        if self.learner == "network" and self.encoder:
            raise UnspurError(
                "--encoder is frozen, and feeds a linear model or trees; --learner network trains a network of "
                "its own. Keep one."
            )
        if self.encoder or self.is_network(has_images):
            refuse(
                {"--base-score": self.base_score},
                "it is repaired from a table's columns, by the built-in learners",
            )
        if has_images:
            refuse({"--keep-nuisance": self.keep_nuisance}, "a model of images takes no other features")
        if not self.is_network(has_images):
            refuse(
                {"--epochs": self.epochs, "--checkpoint": self.checkpoint},
                "no network is trained here, as --learner network would",
            )
            if not self.encoder:
                refuse({"--device": self.device}, "only networks and encoders use one")
        elif self.learner in ("linear", "trees"):
            raise UnspurError(
                f"--learner {self.learner} needs columns, but the data is images. Add --encoder to make columns "
                "of them, or leave it out to train a network."
            )
        else:
            refuse({"--jobs": self.jobs}, "networks are trained one at a time")

    def estimator(self, has_classes: bool, has_images: bool, image_size: int | None, **settings: Any) -> Any:
        """The unfitted estimator. `settings` are the parameters that all estimators share."""
        network_settings: dict[str, Any] = {"device": self.device or "auto"}
        if has_images:
            network_settings["channel_axis"] = -1
        settings["keep_nuisance"] = self.keep_nuisance
        if self.is_network(has_images):
            from ..neural import NeuralNuRDClassifier, NeuralNuRDRegressor, PretrainedEncoder

            kind, network = NeuralNuRDClassifier if has_classes else NeuralNuRDRegressor, None
            if self.fine_tune:
                network = PretrainedEncoder(
                    self.fine_tune, image_size=image_size, last_blocks=self.last_blocks
                )
            return kind(
                network,
                epochs=self.epochs or "auto",
                checkpoint=self.checkpoint,
                **network_settings,
                **settings,
            )

        if self.encoder:
            from ..neural import PretrainedEncoder

            settings["encoder"] = PretrainedEncoder(
                self.encoder, image_size=image_size, as_pair=True, **network_settings
            )
        learner = None if self.learner == "auto" else self.learner
        return (NuRDClassifier if has_classes else NuRDRegressor)(learner, n_jobs=self.jobs, **settings)
