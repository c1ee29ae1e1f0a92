from django.urls import include, path

from reviewapp.core.web.error_responses import handle_server_error
from reviewapp.server import views

urlpatterns = [
    path("", include("reviewapp.audit.urls")),
    path("", include("reviewapp.accounts.urls")),
    path("", include("reviewapp.jobs.urls")),
    path("", include("reviewapp.providers.urls")),
    path("", include("reviewapp.corpora.urls")),
    path("", include("reviewapp.corpora.importing.urls")),
    path("", include("reviewapp.explanations.urls")),
    path("", include("reviewapp.training.urls")),
    path("", include("reviewapp.studies.urls")),
    path("", include("reviewapp.studies.review.urls")),
    path("", include("reviewapp.studies.results.urls")),
    path("", include("reviewapp.experiments.urls")),
    path("", include("reviewapp.clinic.urls")),
    path("", include("reviewapp.withdrawal.urls")),
    path("", include("reviewapp.redecoding.urls")),
    path("", include("reviewapp.health.urls")),
    path("", include("reviewapp.server.urls")),
    path("api/", include("reviewapp.server.api")),
]

handler400 = views.handle_bad_request
handler403 = views.handle_forbidden
handler404 = views.handle_not_found
handler500 = handle_server_error
