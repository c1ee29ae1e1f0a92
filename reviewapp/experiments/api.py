from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from reviewapp.experiments import reports
from reviewapp.experiments.plans import PlanSerializer, validate_plan
from reviewapp.experiments.services import start_experiment
from reviewapp.models import Cell, Experiment


class CellSerializer(serializers.ModelSerializer):
    corpus = serializers.CharField(source="corpus.name")
    task = serializers.CharField(source="task.code")
    state = serializers.CharField(source="run.job.state")

    class Meta:
        model = Cell
        fields = ["method", "corpus", "task", "held_out", "run", "state"]


class ExperimentSerializer(serializers.ModelSerializer):
    preset = serializers.CharField()
    cells = CellSerializer(many=True)

    class Meta:
        model = Experiment
        fields = ["id", "name", "preset", "plan", "created_at", "cells"]


class ExperimentViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Experiment.objects.prefetch_related("cells__corpus", "cells__task", "cells__run__job")
    serializer_class = ExperimentSerializer

    @extend_schema(request=PlanSerializer, responses={202: ExperimentSerializer})
    def create(self, request: Any) -> Response:
        """Start an experiment. Posting the same plan again retries the runs that failed."""
        experiment = start_experiment(plan=validate_plan(request.data), actor=request.user).experiment
        assert experiment
        return Response(ExperimentSerializer(self.get_queryset().get(pk=experiment.pk)).data, 202)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def report(self, request: Any, pk: str) -> Response:
        return Response(reports.serialize_sections(reports.iter_report_sections(self.get_object())))
