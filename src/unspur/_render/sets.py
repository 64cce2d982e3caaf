"""The line of a report about prediction sets or intervals."""

from .summary import SetSize, Summary


def sets_finding(summary: Summary) -> str:
    if not (models := summary.get("sets")):
        return ""
    first = models[0]
    sizes = ", ".join(f"{each['model']} {_size(each)}" for each in models) if models[1:] else _size(first)
    holds = f"that cover {first['coverage']:.0%} in the {'bounded ' * first['is_bounded']}worst case"
    limit = " The coverage can fall short in cells with few or no rows." * first["has_small_cells"]
    if first["decided"] is None:
        return f"Mean width of prediction intervals {holds}: {sizes}.{limit}"
    return f"Today's rows that get a single class from prediction sets {holds}: {sizes}.{limit}"


def _size(model: SetSize) -> str:
    if model["decided"] is not None:
        return f"{model['decided']:.0%}"
    if (width := model["width"]) is None:
        return "infinite"
    return f"{width:,.0f}" if width >= 100 else f"{width:.3g}"
