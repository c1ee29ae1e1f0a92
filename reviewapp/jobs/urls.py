from django.urls import path

from reviewapp.jobs import views
from reviewapp.jobs.services import cancel_job, retry_job

urlpatterns = [
    path("jobs/", views.list_jobs, name="jobs"),
    path("jobs/<int:pk>/", views.show_job, name="job"),
    path(
        "jobs/<int:pk>/cancel/",
        views.apply_job_action,
        {"service": cancel_job},
        name="cancel_job",
    ),
    path("jobs/<int:pk>/retry/", views.apply_job_action, {"service": retry_job}, name="retry_job"),
]
