from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from reviewapp.jobs.services import cancel_job, retry_job
from reviewapp.models import Job


class JobSerializer(serializers.ModelSerializer):
    class Meta:
        model = Job
        fields = [
            *("id", "kind", "subject", "created_at", "state", "attempt", "stage", "done", "total"),
            *("seconds_left", "log", "error", "result", "finished_at"),
        ]


class JobViewSet(viewsets.ReadOnlyModelViewSet):
    """Background work. Poll a job until its state is done, failed or cancelled."""

    queryset = Job.objects.all()
    serializer_class = JobSerializer

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Any, pk: str) -> Response:
        cancel_job(job=self.get_object(), actor=request.user)
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def retry(self, request: Any, pk: str) -> Response:
        retry_job(job=self.get_object(), actor=request.user)
        return self.retrieve(request)
