from django.urls import include, path

from reviewapp.studies.review.views import cases, preview

step_patterns = [
    path("", cases.show_step, name="review"),
    path("draft", cases.post_draft),
    path("submit", cases.post_submission),
    path("following", cases.prefetch_next_step),
]

urlpatterns = [
    path("review/", cases.list_cases, name="my_cases"),
    path("review/<uuid:case>/", include(step_patterns)),
    path("review/<uuid:case>/<int:step>/", include(step_patterns)),
    path("review/<uuid:case>/audio", cases.serve_audio),
    path("studies/<int:pk>/preview/<int:rater>/", preview.preview_study, name="preview_study"),
    path("studies/sound/<uuid:public_id>/audio", preview.serve_preview_audio),
]
