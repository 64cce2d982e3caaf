from benchmarks.common.results import Results
from benchmarks.networks import report


def test_targets_are_judged_from_the_figures():
    figures = {
        ("gaussians", "nurd"): {"held": [0.66, 0.59], "seconds": [7, 7]},
        ("gaussians", "plain"): {"seconds": [2, 2]},
        ("xray", "nurd"): {"worst_case": [0.61]},
        ("xray", "groupdro"): {"worst_case": [0.62]},
        ("xray", "dfr"): {"worst_case": [0.55]},
    }
    rows = [{"settings": {"section": s, "method": m}, "figures": f} for (s, m), f in figures.items()]
    verdict = {target.name: target.row()[-1] for target in report.targets(Results({}, rows))}
    assert verdict["Gaussians, held accuracy in %"] == "met"
    assert verdict["Gaussians, lowest seed"] == "**missed**"
    assert verdict["Time in plain trainings, Gaussians"] == "**missed**"
    assert verdict["X-rays, hospital, worst case, points over GroupDRO"] == "**missed**"
    assert verdict["X-rays, hospital, worst case, points over DFR"] == "met"
    assert verdict["Colored MNIST, held accuracy in %"] == "not run"
