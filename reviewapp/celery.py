"""The Celery application."""

from celery import Celery
from django.conf import settings

app = Celery("cogreview", include=["reviewapp.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
if not settings.REDIS_URL:
    app.conf.broker_transport = "reviewapp.jobs.filesystem_transport:Transport"
