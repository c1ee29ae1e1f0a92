def build_result(
    name: str, value: float, baseline: float, unit: str, *, more_is_better: bool = False
) -> dict:
    """Return a benchmark's result. A ratio above 1 means that CogReview is faster than the baseline."""
    ratio = value / baseline if more_is_better else baseline / value
    return {"name": name, "ours": value, "baseline": baseline, "unit": unit, "ratio": ratio}
