from modeling.metrics.error_rate import compute_character_error_rate


def test_edits_are_pooled_over_references():
    references, hypotheses = ["男孩在拿饼干", "水", "妈妈洗碗"], ["男孩拿饼干了", "", "妈妈洗完"]
    assert compute_character_error_rate(references, hypotheses) == 4 / 11


def test_ignores_punctuation_case_and_script():
    assert compute_character_error_rate(["妈妈在洗碗 ok"], ["媽媽，在洗碗。\nＯＫ!"]) == 0
