"""unspur demo"""

from typing import Annotated

from typer import Option

from .terminal import progress, show, show_paragraph, show_table

_IN_TRAINING = 0.9
# The share of each digit's images that have its own colour. At 1 in 10, colour says nothing.
_TESTS = {"as in training": _IN_TRAINING, "random": 0.1, "flipped": 0.0}


def demo(
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Draws the colours and folds.")] = 0,
) -> None:
    """Watch a plain model fall for a shortcut, and unspur's hold. Nothing is downloaded."""
    from sklearn.linear_model import LogisticRegression

    from .. import NuRDClassifier
    from ..datasets import make_colored_digits

    X, y, colour = make_colored_digits(association=_IN_TRAINING, split="train", random_state=seed)
    show_paragraph(
        f"The task is to read {len(y):,} real handwritten digits. Each digit has a colour of its own, and "
        f"{_IN_TRAINING:.0%} of its training images are in that colour. So colour is a shortcut: it gives "
        "the answer today, and may not tomorrow."
    )
    show()
    show_paragraph(
        "The same logistic regression is trained twice: as usual, and inside unspur, which is told each "
        "training image's colour (the nuisance). To predict, both get the pixels alone."
    )

    with progress():
        models = {
            "plain model": LogisticRegression(max_iter=1000).fit(X, y),
            "unspur": NuRDClassifier(LogisticRegression(max_iter=1000), random_state=seed).fit(
                X, y, nuisance=colour
            ),
        }
    tests = [
        make_colored_digits(association=share, split="test", random_state=seed) for share in _TESTS.values()
    ]
    accuracy = {name: [(model.predict(t.X) == t.y).mean() for t in tests] for name, model in models.items()}

    show(f"\nAccuracy on {len(tests[0].y)} unseen digits, when their colours are")
    show_table([["", *_TESTS], *([name, *(f"{a:.1%}" for a in row)] for name, row in accuracy.items())])
    plain, ours = (100 * (row[-1] - row[0]) for row in accuracy.values())
    show()
    show_paragraph(
        f"Flipped, no digit has its own colour. The plain model's accuracy moves by {plain:+.0f} points, and "
        f"unspur's by {ours:+.0f}. An ordinary test set shows only the first column."
    )
    show("\nNext, on a table of your own:")
    show("  unspur fit data.csv --label outcome --nuisance site -o model.unspur")
    show("  unspur predict model.unspur new.csv -o predictions.csv")
