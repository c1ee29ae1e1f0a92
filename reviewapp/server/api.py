from typing import Any

from django.conf import settings
from django.urls import path
from django.utils.csp import CSP
from django.views.decorators.csp import csp_override
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView
from rest_framework.routers import SimpleRouter

from reviewapp.clinic import api as screenings
from reviewapp.corpora import api as corpora
from reviewapp.experiments import api as experiments
from reviewapp.explanations import api as sources
from reviewapp.jobs import api as jobs
from reviewapp.studies import api as studies
from reviewapp.training import api as runs
from reviewapp.withdrawal import api as withdrawals

# Swagger UI. The split view has no inline script, but it needs inline styles.
DOCS_CSP: dict[str, Any] = {**settings.SECURE_CSP, "style-src": [CSP.SELF, CSP.UNSAFE_INLINE]}

router = SimpleRouter()
router.register("corpora", corpora.CorpusViewSet, "api-corpus")
router.register("sources", sources.SourceViewSet, "api-source")
router.register("explanations", sources.ExplanationViewSet, "api-explanation")
router.register("studies", studies.StudyViewSet, "api-study")
router.register("runs", runs.RunViewSet, "api-run")
router.register("experiments", experiments.ExperimentViewSet, "api-experiment")
router.register("screenings", screenings.ScreeningViewSet, "api-screening")
router.register("withdrawals", withdrawals.WithdrawalViewSet, "api-withdrawal")
router.register("jobs", jobs.JobViewSet, "api-job")

urlpatterns = [
    path("schema/", SpectacularJSONAPIView.as_view(), name="schema"),
    path("docs/", csp_override(DOCS_CSP)(SpectacularSwaggerSplitView.as_view()), name="api_docs"),
    *router.urls,
]
