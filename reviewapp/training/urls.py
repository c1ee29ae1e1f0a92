from django.urls import path

from reviewapp.training.views import runs

urlpatterns = [
    path("runs/", runs.list_runs, name="runs"),
    path("runs/new/", runs.create_run, name="new_run"),
    path("runs/<int:pk>/", runs.show_run, name="run"),
    path("runs/<int:pk>/weights.zip", runs.download_run, name="download_run"),
    path("runs/<int:pk>/predictions.<slug:extension>", runs.export_predictions, name="run_predictions"),
]
