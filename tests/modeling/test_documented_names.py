"""The `modeling` names and parameters that the documentation of release 0.1.0 shows."""

from inspect import signature
from pkgutil import resolve_name

import pytest

# The parameters that the documentation passes by keyword, by qualified name.
DOCUMENTED_KEYWORDS = {
    "audio:decode": "",
    "baselines:SslSettings": "seed",
    "controls:fit_and_predict": "",
    "figures:Bar": "",
    "figures:bars": "",
    "figures:matrix": "",
    "figures:stacked_bars": "",
    "metrics.agreement:agreement": "",
    "metrics.class_wise:class_wise": "",
    "metrics.differences:group_difference": "",
    "metrics.differences:paired_difference": "",
    "metrics.evaluation:evaluate": "",
    "metrics.significance:compare": "",
    "metrics.voting:majority": "",
    "metrics.voting:pooled": "",
    "metrics.voting:vote": "",
    "neural.asr:Recogniser.transcribe": "",
    "neural.baselines.ssl_model:fit_and_predict": "",
    "neural.prediction:Predictor.__call__": "task language",
    "neural.prediction:Predictor.predict": "",
    "neural.prediction:load": "folder models",
    "neural.training:train": "",
    "records:Sample": "id participant audio task label target",
    "settings:Settings": "backbone models objective",
    "transcripts:read_transcript": "",
}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "keywords"), DOCUMENTED_KEYWORDS.items())
def test_name_accepts_its_keywords(name, keywords):
    assert set(keywords.split()) <= signature(resolve_name(f"modeling.{name}")).parameters.keys()
