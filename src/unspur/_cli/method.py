"""Which estimator the options of `unspur fit` ask for."""

from dataclasses import dataclass
from typing import Any

from .._errors import UnspurError
from .image_options import refuse

ENCODER_IMAGE_SIZE = 224


@dataclass(frozen=True)
class Method:
    learner: str
    encoder: str | None
    epochs: int | None
    device: str | None
    jobs: int | None
    keep_nuisance: bool

    def is_network(self, has_images: bool) -> bool:
        return self.learner == "network" or (has_images and self.encoder is None)

    def check(self, has_images: bool) -> None:
        """Refuse the options that the estimator would ignore."""
        if self.learner == "network" and self.encoder:
            raise UnspurError(
                "--encoder is frozen, and feeds a linear model or trees; --learner network trains a network of "
                "its own. Keep one."
            )
        if has_images:
            refuse({"--keep-nuisance": self.keep_nuisance}, "a model of images takes no other features")
        if not self.is_network(has_images):
            refuse({"--epochs": self.epochs}, "no network is trained here, as --learner network would")
            if not self.encoder:
                refuse({"--device": self.device}, "only networks and encoders use one")
        elif self.learner in ("linear", "trees"):
            raise UnspurError(
                f"--learner {self.learner} needs columns, but the data is images. Add --encoder to make columns "
                "of them, or leave it out to train a network."
            )
        else:
            refuse({"--jobs": self.jobs}, "networks are trained one at a time")

    def estimator(self, are_classes: bool, has_images: bool, image_size: int | None, **settings: Any) -> Any:
        placed: dict[str, Any] = {"device": self.device or "auto"} | (
            {"channel_axis": -1} if has_images else {}
        )
        settings["keep_nuisance"] = self.keep_nuisance
        if self.is_network(has_images):
            from ..neural import NeuralNuRDClassifier, NeuralNuRDRegressor

            network = NeuralNuRDClassifier if are_classes else NeuralNuRDRegressor
            return network(epochs=self.epochs or "auto", **placed, **settings)

        from .. import NuRDClassifier, NuRDRegressor

        if self.encoder:
            from ..neural import PretrainedEncoder

            settings["encoder"] = PretrainedEncoder(self.encoder, image_size=image_size, **placed)
        learner = None if self.learner == "auto" else self.learner
        return (NuRDClassifier if are_classes else NuRDRegressor)(learner, n_jobs=self.jobs, **settings)
