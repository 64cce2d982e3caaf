"""The verdict of a comparison, with its price, in words."""

import numpy as np

from ..._nurd.shortcut_evidence import Finding
from ..._render.summary import Across, Comparison, ModelScores, Verdict, deciding
from ..._shift.verdict import SCREENING_MARGIN
from ..across.sites import FEWEST_SITES_TO_FORECAST
from ..audit.phrases import Phrases, unconditional
from .recommendation import Choice


def comparison_verdict(comparison: Comparison, choice: Choice, phrases: Phrases) -> Verdict:
    models = {model["name"]: model for model in comparison["models"]}
    plain, other, gain = models["plain"], models[choice.challenger], choice.gain
    assert gain["low"] is not None and gain["high"] is not None
    where = "under a coarse shift" if choice.is_coarse else f"in the {deciding(plain)[0]}"
    owner = "NuRD's" if choice.challenger == "NuRD" else "The reweighted model's"
    today = phrases.change(other["today"]["value"] - plain["today"]["value"], " points")
    price = f"{owner} {phrases.metric.words} is {today} than the plain model's on data like today's, and"
    price = price.replace("no different than", "no different from")
    exact = f"{price} {phrases.change(gain['value'])} {where}."
    between = f"between {phrases.change(gain['low'])} and {phrases.change(gain['high'])}"
    limits, own = _over_the_price(comparison), deciding(models[choice.recommended])[1]
    if choice.beats_constant:
        limits += phrases.against_a_constant(own)
    else:
        limits += (
            f" No model{' within the price' * bool(limits)} clearly beats predicting without features "
            f"({phrases.score(phrases.constant)}) {where}, so the choice is by today's score alone. The "
            f"{choice.recommended} model has {phrases.worst_case(models[choice.recommended])}."
        )
    if not choice.is_decided:
        meanwhile = f" Until then, the {choice.recommended} model is the better bet.{limits}"
        if choice.is_coarse and choice.is_unproven:
            doubt = f"But the plain model follows {phrases.data['nuisance']}, and stronger shifts cannot be scored."
            return phrases.too_few(f"{exact} {doubt}", other, other["bounded_worst_case"], 0, meanwhile)
        if not deciding(plain)[1]["is_figure"]:
            unknown = f"{price} its gain {where} cannot be measured."
            return phrases.too_few(unknown, plain, deciding(plain)[1], 0, meanwhile)
        margin_needed = max(abs(gain["value"]), SCREENING_MARGIN * phrases.unit)
        return phrases.too_few(f"{price} {between} {where}.", plain, gain, margin_needed, meanwhile)
    if choice.recommended != "plain":
        doubt = "" if choice.is_sure else f" That gain is not sure: it lies {between}."
        milder = [plain] if choice.recommended == "reweighted" else [plain, models["reweighted"]]
        shifts = "".join(f" It {overtaking(other, each)}." for each in milder)
        return unconditional(
            "switch", f"Switch to the {choice.recommended} model", exact + doubt + shifts + limits
        )
    why = ""
    if choice.beats_constant and choice.challenger not in comparison["over_price"]:
        subject = "With today's score counted at half, that" if choice.counts_today else "That gain"
        why = f" {subject} is under a point or within noise."
    return unconditional("keep the plain model", "Keep the plain model", exact + why + limits)


def across_verdict(across: Across, comparison: Comparison, phrases: Phrases) -> Verdict:
    """With `across=`, the held-out sites or periods decide."""
    models, noun = {model["name"]: model for model in across["models"]}, across["unit"]
    best, where = models[across["recommended"]], "a new site" if noun == "site" else "a later time"
    means = ", ".join(f"{name} {phrases.score(model['mean'])}" for name, model in models.items())
    reason = f"The mean {phrases.metric.words} in the held-out {noun}s of {across['of']} is: {means}."
    if any(
        own["mean"] > best["mean"] for name, own in models.items() if name not in comparison["over_price"]
    ):
        reason += f" No lead over the {best['name']} model is both a point and beyond noise."
    reason += _over_the_price(comparison)
    if forecast := best["forecast"]:
        reason += f" In the next {noun}, expect {phrases.score(forecast['low'])} to {phrases.score(forecast['high'])}."
    else:
        reason += f" A forecast needs {FEWEST_SITES_TO_FORECAST} {noun}s that each have a score."
    if best["name"] == "plain":
        return unconditional("keep the plain model", f"For {where}, keep the plain model", reason)
    return unconditional("switch", f"For {where}, switch to the {best['name']} model", reason)


def with_finding(verdict: Verdict, finding: Finding) -> Verdict:
    """The worst case favours any model that ignores the inferred groups, so it counts only if they seem a shortcut."""
    if finding.is_shortcut:
        return verdict | {"reason": f"{finding.reason} {verdict['reason']}"}
    return {
        "code": "keep the plain model",
        "is_conditional": True,  # This key says that the nuisance was inferred.
        "headline": "Keep the plain model",
        "reason": (
            f"{finding.reason} If you know of a shortcut, name it as the nuisance. If the inferred groups show one, "
            "take NuRD's model (--method nurd)."
        ),
    }


def _over_the_price(comparison: Comparison) -> str:
    names = comparison["over_price"]
    return f" The limit on today's price rules out the {' and the '.join(names)} model." if names else ""


def overtaking(ours: ModelScores, milder: ModelScores) -> str:
    """The smallest shift at which our score reaches the milder model's, in words."""
    name = f"the {milder['name']} model"
    leads = np.array([a["value"] - b["value"] for a, b in zip(ours["curve"], milder["curve"], strict=True)])
    if leads[0] >= 0:
        return f"is level with {name} or ahead of it already today"
    if (leads >= 0).any():
        at = int(np.argmax(leads >= 0))
        around = [point["relative_association"] for point in ours["curve"][at - 1 : at + 1]]
        association = float(np.interp(0, leads[at - 1 : at + 1], around))
        if association >= 0:
            return f"overtakes {name} once the association has weakened by {max(1 - association, 0.01):.0%}"
        return (
            f"overtakes {name} once the association has reversed, at {-association:.0%} of today's strength"
        )
    gain = deciding(ours)[1]["value"] - deciding(milder)[1]["value"]
    if gain <= 0:
        return f"does not overtake {name} at any shift that was scored"
    # If a share of the rows is shifted to the worst case, the score moves that share of the way there.
    return (
        f"stays behind {name} even if the association reverses, and overtakes it only once "
        f"{leads[0] / (leads[0] - gain):.0%} of the rows come from the worst shift, so take {name} "
        "if you can rule that out"
    )
