from typing import Any

from django.http import HttpResponseBase
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from reviewapp.core.web.rest import validate_data
from reviewapp.core.web.shortcuts import stream_table
from reviewapp.corpora.forms.variables import VariableFilterForm
from reviewapp.corpora.importing.readers.mapping import parse_mapping
from reviewapp.corpora.importing.services.imports import start_upload
from reviewapp.corpora.queries.manifest_export import build_manifest_table
from reviewapp.corpora.queries.summaries import select_corpora_with_totals
from reviewapp.corpora.queries.variables import count_by_variable, get_groupable_variable
from reviewapp.corpora.services import labels, splits, transcripts
from reviewapp.explanations.services import teaching
from reviewapp.jobs.api import JobSerializer
from reviewapp.models import Corpus, Recording
from reviewapp.models.common import MAX_NAME
from reviewapp.models.label_rules import LabelRule, LabelSource, ScoreThresholds


class VariableSerializer(serializers.Serializer):
    name = serializers.CharField()
    kind = serializers.CharField(help_text="number, date, category or text.")


class ScoreThresholdsSerializer(serializers.Serializer):
    """The lowest scores of HC and MCI, from `min_education_years` upwards."""

    min_education_years = serializers.IntegerField(default=0)
    moca_hc = serializers.IntegerField(default=ScoreThresholds.moca_hc)
    moca_mci = serializers.IntegerField(default=ScoreThresholds.moca_mci)
    hkbc_hc = serializers.IntegerField(default=ScoreThresholds.hkbc_hc)
    hkbc_mci = serializers.IntegerField(default=ScoreThresholds.hkbc_mci)


class LabelRuleSerializer(serializers.Serializer):
    source = serializers.ChoiceField(LabelSource.choices)  # type: ignore[assignment]
    education_variable = serializers.CharField(default="", allow_blank=True)
    thresholds = ScoreThresholdsSerializer(many=True, default=[{}], help_text="Default: the paper's.")


class SetLabelRuleSerializer(LabelRuleSerializer):
    confirmation = serializers.CharField(default="", help_text="From the preview. Omit it to get a preview.")


class PlannedChangeSerializer(serializers.Serializer):
    participant_id = serializers.CharField()
    visit = serializers.CharField()
    before = serializers.CharField()
    after = serializers.CharField()


class LabelPlanSerializer(serializers.Serializer):
    applied = serializers.BooleanField()
    changes = PlannedChangeSerializer(many=True)
    problems = serializers.ListField(child=serializers.CharField())
    confirmation = serializers.CharField()


class SubgroupQuerySerializer(serializers.Serializer):
    by = serializers.CharField(help_text="The name of a variable.")


class SubgroupSerializer(serializers.Serializer):
    name = serializers.CharField()
    filters = serializers.DictField(
        child=serializers.CharField(), help_text="Selects the group's recordings."
    )
    participants = serializers.IntegerField()
    recordings = serializers.IntegerField()
    recordings_by_label = serializers.DictField(child=serializers.IntegerField())


class CorpusSerializer(serializers.ModelSerializer):
    recordings = serializers.IntegerField(source="recording_count")
    variables = VariableSerializer(many=True)
    label_rule = LabelRuleSerializer()

    class Meta:
        model = Corpus
        fields = ["id", "name", "classes", "recordings", "created_at", "variables", "label_rule"]


class RecordingSerializer(serializers.ModelSerializer):
    recording_id = serializers.CharField(source="code")
    participant_id = serializers.CharField(source="visit.participant.code")
    visit = serializers.CharField(source="visit.code")
    label = serializers.CharField(source="visit.label")  # type: ignore[assignment]
    diagnosis = serializers.CharField(source="visit.diagnosis")
    variables = serializers.SerializerMethodField()
    split = serializers.CharField(source="visit.participant.split")
    task = serializers.CharField(source="task.code")
    transcript = serializers.CharField(source="transcript.text", allow_null=True)

    class Meta:
        model = Recording
        fields = [
            "recording_id",
            "participant_id",
            "visit",
            "task",
            "language",
            "label",
            "split",
            "seconds",
            "transcript",
            "diagnosis",
            "variables",
        ]

    def get_variables(self, recording: Recording) -> dict[str, Any]:
        return {row.variable.name: row.value for row in recording.visit.variable_values.all()}


class UploadSerializer(serializers.Serializer):
    name = serializers.CharField(max_length=MAX_NAME)
    classes = serializers.ChoiceField(Corpus.Classes.choices, default=None)
    files = serializers.ListField(
        child=serializers.FileField(allow_empty_file=True),
        min_length=1,
        help_text="A manifest with its audio, or ZIP files of a corpus or of a challenge's folders.",
    )
    labels = serializers.ListField(
        child=serializers.FileField(), default=list, help_text="A challenge's tables, if not among the files."
    )
    dry_run = serializers.BooleanField(default=False)
    columns = serializers.ListField(child=serializers.CharField(), default=list, help_text="HEADING=TARGET.")
    values = serializers.ListField(child=serializers.CharField(), default=list, help_text="VALUE=TARGET.")
    keep_columns = serializers.ListField(
        child=serializers.CharField(), default=list, help_text="Headings to store as variables."
    )
    encoding = serializers.CharField(default=None, help_text="For files that are not Unicode.")
    label_source = serializers.ChoiceField(LabelSource.choices, default=None)
    update = serializers.BooleanField(default=False, help_text="Let the manifest change stored values.")  # type: ignore[assignment]


class SplitSerializer(serializers.Serializer):
    scope = serializers.ChoiceField(splits.SplitScope.choices, default=splits.SplitScope.UNSPLIT)
    test = serializers.IntegerField(help_text="In percent. Not used with keep-test.")
    dev = serializers.IntegerField(help_text="In percent.")
    seed = serializers.IntegerField(min_value=0, max_value=2**32)
    stratify_by = serializers.ListField(
        child=serializers.CharField(), default=list, help_text="Names of variables."
    )


class TranscribeSerializer(serializers.Serializer):
    model = serializers.CharField(
        required=False, max_length=500, help_text="A Whisper model's name or folder."
    )
    remote = serializers.BooleanField(default=False, help_text="Use the transcription service instead.")


class TeachSerializer(serializers.Serializer):
    source_name = serializers.CharField(required=False)


class CorpusViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = select_corpora_with_totals().prefetch_related("variables")
    serializer_class = CorpusSerializer

    @extend_schema(request={"multipart/form-data": UploadSerializer}, responses={202: JobSerializer})
    def create(self, request: Any) -> Response:
        """Import a corpus, or add recordings or explanations to one. The job's result lists any problems."""
        data = validate_data(UploadSerializer, request.data)
        mapping = parse_mapping(**{name: data.pop(name) for name in ("columns", "values", "keep_columns")})
        job = start_upload(**data, mapping=mapping, actor=request.user)
        return Response(JobSerializer(job).data, 202)

    @extend_schema(request=SplitSerializer, responses={204: None})
    @action(["post"], detail=True)
    def split(self, request: Any, pk: str) -> Response:
        """Draw a seeded split by participant, stratified by class."""
        splits.draw_corpus_splits(
            corpus=self.get_object(), **validate_data(SplitSerializer, request.data), actor=request.user
        )
        return Response(status=204)

    @extend_schema(request=TranscribeSerializer, responses={202: JobSerializer})
    @action(["post"], detail=True)
    def transcribe(self, request: Any, pk: str) -> Response:
        """Fill in the missing transcripts."""
        data = validate_data(TranscribeSerializer, request.data)
        job = transcripts.start_transcription(corpus=self.get_object(), **data, actor=request.user)
        return Response(JobSerializer(job).data, 202)

    @extend_schema(request=TeachSerializer, responses={202: JobSerializer})
    @action(["post"], detail=True)
    def teach(self, request: Any, pk: str) -> Response:
        """Have the teacher explain each recording that it has not yet explained."""
        job = teaching.start_teaching(
            corpus=self.get_object(), **validate_data(TeachSerializer, request.data), actor=request.user
        )
        return Response(JobSerializer(job).data, 202)

    @extend_schema(responses=RecordingSerializer(many=True))
    @action(detail=True)
    def recordings(self, request: Any, pk: str) -> Response:
        """Filter with `variable:NAME` (text), `min:NAME` and `max:NAME` (number, date) or `missing=NAME`."""
        corpus = self.get_object()
        form = VariableFilterForm(request.query_params, corpus)
        if not form.is_valid():
            raise serializers.ValidationError(dict(form.errors))
        recordings = (
            form.filter_recordings(corpus.recordings.order_by("pk"))
            .select_related("visit__participant", "task", "transcript")
            .prefetch_related("visit__variable_values__variable")
        )
        return self.get_paginated_response(
            RecordingSerializer(self.paginate_queryset(recordings), many=True).data
        )

    @extend_schema(
        parameters=[SubgroupQuerySerializer],
        responses=SubgroupSerializer(many=True),
    )
    @action(detail=True, url_path="subgroups", pagination_class=None)
    def list_subgroups(self, request: Any, pk: str) -> Response:
        """Count participants and recordings in each group of a variable."""
        name = validate_data(SubgroupQuerySerializer, request.query_params)["by"]
        variable = get_groupable_variable(self.get_object(), name)
        return Response(SubgroupSerializer(count_by_variable(variable), many=True).data)

    @extend_schema(request=SetLabelRuleSerializer, responses=LabelPlanSerializer)
    @action(["post"], detail=True, url_path="label-rule")
    def set_label_rule(self, request: Any, pk: str) -> Response:
        """Preview a label rule. Repeat the request with the preview's `confirmation` to apply it."""
        corpus, data = self.get_object(), validate_data(SetLabelRuleSerializer, request.data)
        thresholds = tuple(ScoreThresholds(**row) for row in data["thresholds"])
        rule = LabelRule(data["source"], data["education_variable"], thresholds)
        if confirmation := data["confirmation"]:
            plan = labels.set_label_rule(
                corpus=corpus, rule=rule, confirmation=confirmation, actor=request.user
            )
        else:
            plan = labels.plan_label_rule(corpus, rule)
        return Response(LabelPlanSerializer({"applied": bool(confirmation), **vars(plan)}).data)

    @extend_schema(responses={(200, "*/*"): OpenApiTypes.BINARY})
    @action(detail=True, url_path=r"export/(?P<extension>\w+)")
    def export_manifest(self, request: Any, pk: str, extension: str) -> HttpResponseBase:
        """Download the manifest as `csv` or `xlsx`."""
        corpus = self.get_object()
        return stream_table(corpus.name, extension, *build_manifest_table(corpus))
