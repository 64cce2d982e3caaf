"""unspur demo"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from .._errors import UnspurError, warn
from .options import check_report
from .terminal import show, show_paragraph, show_table

if TYPE_CHECKING:
    from .._render.report import Report

_IN_TRAINING = 0.9
# The share of each class that has its own colour.
_TESTS = {"as in training": _IN_TRAINING, "random": 0.5, "flipped": 1 - _IN_TRAINING}


def demo(
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Draws the colours and folds.")] = 0,
    report: Annotated[Path, Option(metavar="HTML", help="Where to write the page.")] = Path(
        "unspur-demo.html"
    ),
) -> None:
    """Watch a plain model fall for a shortcut, and unspur's hold. Nothing is downloaded."""
    import numpy as np
    import pandas as pd
    from sklearn.linear_model import LogisticRegression

    from .. import NuRDClassifier
    from .._nurd.rows import Arguments
    from .._questions.compare.api import fitted_to_compare
    from ..datasets import make_colored_digits

    X, y, colour = make_colored_digits(
        n_classes=2, association=_IN_TRAINING, split="train", random_state=seed
    )
    show_paragraph(
        f"Is a handwritten digit under 5? Among {len(y):,} real training images, {_IN_TRAINING:.0%} of the "
        f"low digits are tinted green and {_IN_TRAINING:.0%} of the high ones red. Colour is a shortcut: it "
        "gives the answer today, and may not tomorrow."
    )
    show()
    show_paragraph(
        "The same logistic regression is trained twice: as usual, and inside unspur, which is told each "
        "training image's colour (the nuisance). To predict, both get the pixels alone."
    )

    learner = LogisticRegression(max_iter=1000)
    pixels = [f"pixel {place}" for place in range(X.shape[1])]
    table = pd.DataFrame(X, columns=pixels).assign(colour=np.array(["red", "green"])[colour])
    classes = np.array(["5 to 9", "0 to 4"])
    digits = pd.Series(classes[y], name="digit")
    ours = NuRDClassifier(learner, nuisance="colour", random_state=seed)
    with fitted_to_compare(ours, Arguments(table, digits)) as fitted:
        comparison = fitted.compare()
    models = {"plain model": learner.fit(table[pixels], digits), "unspur": ours}
    tests = [
        make_colored_digits(n_classes=2, association=share, split="test", random_state=seed)
        for share in _TESTS.values()
    ]
    accuracy = {
        name: [
            f"{np.mean(model.predict(pd.DataFrame(test.X, columns=pixels)) == classes[test.y]):.0%}"
            for test in tests
        ]
        for name, model in models.items()
    }

    show(f"\nAccuracy on {len(tests[0].y)} unseen digits (guessing gets 50%), when the colours are")
    show_table([["", *_TESTS], *([name, *row] for name, row in accuracy.items())])
    show()
    show_paragraph(
        "An ordinary test set shows only the first column, where the shortcut still pays. Once the colours "
        f"swap, the plain model is right {accuracy['plain model'][-1]} of the time, and unspur "
        f"{accuracy['unspur'][-1]}."
    )
    _write_page(comparison, report)
    show("\nNext, on a table of your own:")
    show("  unspur audit scored.csv --label outcome --nuisance site --prediction score")
    show("  unspur fit data.csv --label outcome --nuisance site -o model.unspur")
    show("  unspur predict model.unspur new.csv -o predictions.csv")


def _write_page(comparison: "Report", report: Path) -> None:
    try:
        check_report(report)
        comparison.to_html(report)
    except UnspurError as error:
        warn(f"The demo's page was not written; --report moves it. {error}")
        return
    verdict = comparison.to_dict()["verdict"]
    show()
    show_paragraph(
        "You will seldom have a flipped test set, and need none. From the training images alone, unspur "
        f"advises: {verdict['headline'].rstrip('.')}. {verdict['reason']}"
    )
    show(f"\nOpen {report} in a browser for the whole report.")
