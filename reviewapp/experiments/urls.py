from django.urls import path

from reviewapp.experiments import views
from reviewapp.experiments.services import cancel_unfinished_runs, retry_failed_runs

urlpatterns = [
    path("experiments/", views.list_experiments, name="experiments"),
    path("experiments/new/", views.create_experiment, name="new_experiment"),
    path("experiments/<int:pk>/", views.show_experiment, name="experiment"),
    path(
        "experiments/<int:pk>/retry/",
        views.apply_experiment_action,
        {"service": retry_failed_runs},
        name="retry_experiment",
    ),
    path(
        "experiments/<int:pk>/cancel/",
        views.apply_experiment_action,
        {"service": cancel_unfinished_runs},
        name="cancel_experiment",
    ),
    path("experiments/<int:pk>/report/", views.show_report, name="experiment_report"),
    path("experiments/<int:pk>/report/<slug:language>/<str:name>", views.download_report_file),
    path("experiments/<int:pk>/recordings/", views.list_report_recordings, name="experiment_recordings"),
]
