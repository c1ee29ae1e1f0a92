from typing import Any

from django.http import FileResponse, HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from modeling.settings import CHOICES, SCALAR_FIELDS, Settings, validate_new_run
from reviewapp.core.web.rest import build_records, build_slug_field, validate_data
from reviewapp.jobs.api import JobSerializer
from reviewapp.models import Corpus, Recording, Run, Source
from reviewapp.training.queries.data_warnings import (
    count_changed_labels,
    count_run_data_issues,
    format_warnings,
)
from reviewapp.training.queries.datasets import CorpusSubset
from reviewapp.training.queries.evaluation import compute_test_metrics
from reviewapp.training.queries.exports import build_predictions_table, create_run_archive
from reviewapp.training.services import predictions, runs


class RunSerializer(serializers.ModelSerializer):
    state = serializers.CharField(source="job.state")
    targets = build_slug_field(Source.objects.all(), allow_null=True)

    class Meta:
        model = Run
        fields = [
            "id",
            "job",
            "method",
            "state",
            "data",
            "settings",
            "targets",
            "history",
            "best_epoch",
            "fingerprint",
            "versions",
        ]


class SettingsSerializer(serializers.Serializer):
    """What is left out gets its default."""

    def get_fields(self) -> dict[str, serializers.Field]:
        """Derive the fields from `Settings`, which validates their limits. The order is the schema's."""
        number_fields: dict[type, Any] = {int: serializers.IntegerField, float: serializers.FloatField}
        return {
            "backbone": serializers.ChoiceField(CHOICES["backbone"], required=False),
            "models": serializers.DictField(child=serializers.CharField(max_length=500), required=False),
            **{name: serializers.ChoiceField(choices, required=False) for name, choices in CHOICES.items()},
            **{
                name: field_class(required=False)
                for number_type, field_class in number_fields.items()
                for name, setting in SCALAR_FIELDS.items()
                if setting.type is number_type
            },
            **super().get_fields(),
        }


class NewRunSerializer(SettingsSerializer):
    corpora = serializers.ListField(
        child=serializers.CharField(), min_length=1, help_text="Each is NAME or NAME:TASK."
    )
    targets = build_slug_field(Source.objects.all(), default=None)


class GenerateSerializer(serializers.Serializer):
    corpus = build_slug_field(Corpus.objects.all())
    split = serializers.ChoiceField(predictions.SPLIT_CHOICES, required=False)
    source_name = serializers.CharField(required=False)
    max_new_tokens = serializers.IntegerField(required=False)


class RunViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Run.objects.select_related("job", "targets")
    serializer_class = RunSerializer

    @extend_schema(request=NewRunSerializer, responses={202: RunSerializer})
    def create(self, request: Any) -> Response:
        """Check the data and start training."""
        data = validate_data(NewRunSerializer, request.data)
        subsets, targets = [CorpusSubset.parse(name) for name in data.pop("corpora")], data.pop("targets")
        validate_new_run(data)
        run = runs.start_training(
            subsets=subsets, settings=Settings(**data), targets=targets, actor=request.user
        )
        return Response(RunSerializer(run).data, 202)

    @extend_schema(request=GenerateSerializer, responses={202: JobSerializer})
    @action(["post"], detail=True)
    def generate(self, request: Any, pk: str) -> Response:
        data = validate_data(GenerateSerializer, request.data)
        job = predictions.start_generation(run=self.get_object(), **data, actor=request.user)
        return Response(JobSerializer(job).data, 202)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def test(self, request: Any, pk: str) -> Response:
        """Accuracy and AUROC on the test split."""
        run = self.get_object()
        metrics = compute_test_metrics(run)
        counts = count_run_data_issues(run) | count_changed_labels(
            Recording.objects.filter(uses__run=run), run.created_at
        )
        return Response(metrics | {"data": counts, "warnings": format_warnings(metrics | counts)})

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True, url_path="predictions")
    def prediction_rows(self, request: Any, pk: str) -> Response:
        columns, rows = build_predictions_table(self.get_object())
        return self.get_paginated_response(build_records(columns, self.paginate_queryset(rows) or []))

    @extend_schema(responses={(200, "*/*"): OpenApiTypes.BINARY})
    @action(detail=True)
    def download(self, request: Any, pk: str) -> HttpResponseBase:
        return FileResponse(
            create_run_archive(self.get_object()), as_attachment=True, filename=f"run-{pk}.zip"
        )
