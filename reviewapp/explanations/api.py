from dataclasses import asdict
from typing import Any

from django.db.models import QuerySet
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from reviewapp.core.web.parsers import JSONParser
from reviewapp.core.web.rest import validate_data
from reviewapp.explanations.queries import compute_quote_match_rates
from reviewapp.explanations.services import sources
from reviewapp.models import Explanation, Source


class SawLabelSerializer(serializers.Serializer):
    saw_label = serializers.BooleanField(help_text="If you do not know, true.")


class SourceSerializer(serializers.ModelSerializer):
    class Meta:
        model = Source
        fields = ["id", "name", "kind", "saw_label"]


class SourceViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Source.objects.all()
    serializer_class = SourceSerializer

    @extend_schema(request=SawLabelSerializer, responses=SawLabelSerializer)
    # JSON only, because a form parser reads a missing boolean as false.
    @action(["post"], detail=True, parser_classes=[JSONParser])
    def saw_label(self, request: Any, pk: str) -> Response:
        """Say whether the source saw the true label."""
        data = validate_data(SawLabelSerializer, request.data)
        sources.set_saw_label(answers={self.get_object(): data["saw_label"]}, actor=request.user)
        return Response(data)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True)
    def quotes(self, request: Any, pk: str) -> Response:
        """How many of its quotes are found in human and in machine transcripts."""
        counts_by_origin = compute_quote_match_rates().get_or_compute().get(self.get_object().pk, {})
        return Response(
            {origin: asdict(counts) | {"share": counts.share} for origin, counts in counts_by_origin.items()}
        )


class ExplanationSerializer(serializers.ModelSerializer):
    corpus = serializers.CharField(source="recording.corpus.name")
    recording_id = serializers.CharField(source="recording.code")
    source = serializers.CharField(source="source.name")  # type: ignore[assignment]

    class Meta:
        model = Explanation
        fields = [
            "id",
            "corpus",
            "recording_id",
            "source",
            "text",
            "prediction",
            "cut",
            "contradicts",
            "trained_on",
        ]


class ExplanationFilter(serializers.Serializer):
    corpus = serializers.CharField(source="recording__corpus__name", required=False)
    recording_id = serializers.CharField(source="recording__code", required=False)
    source = serializers.CharField(source="source__name", required=False)  # type: ignore[assignment]


class ExplanationViewSet(viewsets.ReadOnlyModelViewSet):
    """To add explanations, post a manifest of `recording_id` and the new sources to /api/corpora/."""

    queryset = Explanation.objects.select_related("recording__corpus", "source").order_by("pk")
    serializer_class = ExplanationSerializer

    def filter_queryset(self, queryset: QuerySet) -> QuerySet:
        return queryset.filter(**validate_data(ExplanationFilter, self.request.query_params))

    @extend_schema(parameters=[ExplanationFilter])
    def list(self, request: Any, *args: Any, **kwargs: Any) -> Response:
        return super().list(request)
