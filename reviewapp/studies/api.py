from dataclasses import asdict
from typing import Any

from django.db.models import Exists, OuterRef
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.pagination import CursorPagination
from rest_framework.response import Response

from reviewapp.core.tables.writers import FORMATS
from reviewapp.core.web.rest import DefaultPagination, build_records, build_slug_field, validate_data
from reviewapp.core.web.shortcuts import stream_table
from reviewapp.models import Corpus, Criterion, Source, Split, Study, Submission, User
from reviewapp.models.common import MAX_NAME
from reviewapp.studies.forms import MAX_SEED
from reviewapp.studies.results.queries import comparisons
from reviewapp.studies.results.queries.data_dictionary import build_dictionary_table
from reviewapp.studies.results.queries.exports import build_ratings_table, build_scores_table
from reviewapp.studies.results.queries.methods_section import write_methods_paragraphs
from reviewapp.studies.results.queries.summaries import (
    GROUPINGS,
    StudyResults,
    compute_rater_progress,
    count_unsubmitted_changes,
)
from reviewapp.studies.services import assignments, practice, studies, targets

DESIGN_FIELDS = ("blinded", "overlap", "raters_per_shared_case", "quote_links")


class CriterionSerializer(serializers.ModelSerializer):
    class Meta:
        model = Criterion
        fields = ["key", "name", "name_en", "rubric", "rubric_en"]


class ArmSerializer(serializers.Serializer):
    source = build_slug_field(Source.objects.all())
    revisable = serializers.BooleanField(default=False)


class ReviewedSplitSerializer(serializers.Serializer):
    corpus = build_slug_field(Corpus.objects.all())
    split = serializers.ChoiceField(Split.choices)


class StudySerializer(serializers.ModelSerializer):
    arms = ArmSerializer(many=True)
    criteria = CriterionSerializer(many=True)

    class Meta:
        model = Study
        fields = ["id", "name", "state", "seed", "arms", "criteria", "created_at", *DESIGN_FIELDS]


class NewStudySerializer(serializers.Serializer):
    name = serializers.CharField(max_length=MAX_NAME)
    splits = ReviewedSplitSerializer(many=True)
    arms = ArmSerializer(many=True, help_text="The sources, in the order shown.")
    raters = build_slug_field(User.objects.all(), "username", many=True)
    criteria = CriterionSerializer(many=True, required=False, help_text="By default, the paper's two.")
    seed = serializers.IntegerField(min_value=0, max_value=MAX_SEED, required=False)
    skip_incomplete = serializers.BooleanField(required=False)
    blinded = serializers.BooleanField(required=False)
    overlap = serializers.IntegerField(required=False, help_text="The percentage of cases that are shared.")
    raters_per_shared_case = serializers.IntegerField(min_value=2, max_value=100, required=False)
    quote_links = serializers.BooleanField(required=False)


class ReferenceSerializer(serializers.Serializer):
    source = build_slug_field(Source.objects.all())
    criterion = serializers.CharField(help_text="Its key.")
    score = serializers.IntegerField()
    feedback = serializers.CharField(max_length=2000, default="", allow_blank=True)


class PracticeSerializer(serializers.Serializer):
    corpus = build_slug_field(Corpus.objects.all())
    recording_id = serializers.CharField()
    references = ReferenceSerializer(many=True)
    take_out_of_study = serializers.BooleanField(default=False)


class TargetsSerializer(serializers.Serializer):
    source = build_slug_field(Source.objects.all(), help_text="The source that was revised.")
    name = serializers.CharField(max_length=MAX_NAME)
    lowest_score = serializers.FloatField(min_value=1, max_value=5, required=False)
    keep_revised = serializers.BooleanField(required=False)


class MoveSerializer(serializers.Serializer):
    leaver = build_slug_field(User.objects.all(), "username")
    raters = build_slug_field(User.objects.all(), "username", many=True)


class GroupingQuery(serializers.Serializer):
    by = serializers.ChoiceField(GROUPINGS, required=False)


class ExportQuery(serializers.Serializer):
    scores_only = serializers.BooleanField(default=False, help_text="Leave out all free text.")


class CasePagination(CursorPagination):
    ordering, page_size_query_param = "pk", DefaultPagination.page_size_query_param
    page_size, max_page_size = DefaultPagination.page_size, DefaultPagination.max_page_size


class StudyViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Study.objects.prefetch_related("arms__source", "criteria")
    serializer_class = StudySerializer

    @extend_schema(request=NewStudySerializer, responses={201: StudySerializer})
    def create(self, request: Any) -> Response:
        data = validate_data(NewStudySerializer, request.data)
        data["splits"] = [(split["corpus"], split["split"]) for split in data["splits"]]
        data["arms"] = [(arm["source"], arm["revisable"]) for arm in data["arms"]]
        return Response(StudySerializer(studies.create_study(**data, actor=request.user)).data, 201)

    @extend_schema(request=None)
    @action(["post"], detail=True, url_path="open")
    def open_study(self, request: Any, pk: str) -> Response:
        studies.open_study(study=self.get_object(), actor=request.user)
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(["post"], detail=True, url_path="close")
    def close_study(self, request: Any, pk: str) -> Response:
        study = self.get_object()
        studies.close_study(study=study, actor=request.user)
        change_count = count_unsubmitted_changes(study)
        return Response({**self.retrieve(request).data, "unsubmitted_changes": change_count})

    @extend_schema(request=MoveSerializer, responses=OpenApiTypes.OBJECT)
    @action(["post"], detail=True, url_path="move")
    def move_cases(self, request: Any, pk: str) -> Response:
        """Deal a rater's unfinished cases to others."""
        data = validate_data(MoveSerializer, request.data)
        return Response(
            assignments.reassign_unfinished_cases(
                study=self.get_object(), from_rater=data["leaver"], raters=data["raters"], actor=request.user
            )._asdict()
        )

    @extend_schema(request=PracticeSerializer, responses={204: None})
    @action(["post"], detail=True, url_path="practice")
    def set_practice_case(self, request: Any, pk: str) -> Response:
        """Add a practice case to a study that has not opened, or replace its references."""
        study, data = self.get_object(), validate_data(PracticeSerializer, request.data)
        arms = {arm.source: arm for arm in study.arms.all()}
        criteria = {criterion.key: criterion for criterion in study.criteria.all()}
        references: dict[Any, tuple[int, str]] = {
            (arms.get(row["source"]), criteria.get(row["criterion"])): (row["score"], row["feedback"])
            for row in data["references"]
        }
        practice.set_practice_case(
            study=study,
            recording=get_object_or_404(data["corpus"].recordings, code=data["recording_id"]),
            references=references,
            take_out_of_study=data["take_out_of_study"],
            actor=request.user,
        )
        return Response(status=204)

    @extend_schema(request=TargetsSerializer, responses={201: OpenApiTypes.OBJECT})
    @action(["post"], detail=True, url_path="targets")
    def create_targets(self, request: Any, pk: str) -> Response:
        """Make the revisions of training participants into a source to train on."""
        data = validate_data(TargetsSerializer, request.data)
        arm = get_object_or_404(self.get_object().arms, source=data.pop("source"))
        source, plan = targets.create_targets_source(arm=arm, **data, actor=request.user)
        return Response({"source": source.name, **plan.counts}, 201)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True, url_path="methods")
    def get_methods(self, request: Any, pk: str) -> Response:
        """The methods paragraph, by language."""
        return Response(write_methods_paragraphs(self.get_object()))

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True, url_path="dictionary")
    def get_dictionary(self, request: Any, pk: str) -> Response:
        """What each column of the export means."""
        return Response({"columns": build_records(*build_dictionary_table(self.get_object()))})

    @extend_schema(responses=OpenApiTypes.OBJECT)
    @action(detail=True, url_path="progress")
    def get_progress(self, request: Any, pk: str) -> Response:
        return Response({"raters": compute_rater_progress(self.get_object())})

    @extend_schema(parameters=[GroupingQuery], responses=OpenApiTypes.OBJECT)
    @action(detail=True, url_path="results")
    def get_results(self, request: Any, pk: str) -> Response:
        """The figures of the results page."""
        results = StudyResults(self.get_object())
        scores = results.summarise_scores(**validate_data(GroupingQuery, request.query_params))
        return Response(
            {
                "scores": list(map(asdict, scores)),
                "revisions": list(map(asdict, results.summarise_revisions())),
                "agreement": list(map(asdict, comparisons.compute_agreements(results))),
                "between_sources": list(map(asdict, comparisons.compare_sources(results))),
                "correct_against_wrong": list(map(asdict, comparisons.compare_by_correctness(results))),
                "raters": list(map(asdict, comparisons.compute_rater_statistics(results))),
                **results.flag_counts,
                "unsubmitted_changes": count_unsubmitted_changes(results.study),
                **{name: results.count_ratings(name) for name in ("demo", "trained_on")},
            }
        )

    @extend_schema(
        parameters=[OpenApiParameter("cursor"), OpenApiParameter("page_size", int)],
        responses=OpenApiTypes.OBJECT,
    )
    @action(detail=True, url_path="ratings", pagination_class=CasePagination)
    def list_ratings(self, request: Any, pk: str) -> Response:
        """The rows of the export, for `page_size` rated cases at a time. Follow `next` for the rest."""
        study = self.get_object()
        rated = Submission.objects.filter(assignment__case=OuterRef("pk"))
        page = self.paginate_queryset(study.cases.filter(Exists(rated), practice=False).values("pk")) or ()
        return self.get_paginated_response(
            build_records(*build_ratings_table(study, [case["pk"] for case in page]))
        )

    @extend_schema(
        parameters=[OpenApiParameter("extension", location="path", enum=list(FORMATS)), ExportQuery],
        responses={(200, "*/*"): OpenApiTypes.BINARY},
    )
    @action(detail=True, url_path=r"export/(?P<extension>\w+)")
    def export_ratings(self, request: Any, pk: str, extension: str) -> HttpResponseBase:
        study = self.get_object()
        table = (
            build_scores_table
            if validate_data(ExportQuery, request.query_params)["scores_only"]
            else build_ratings_table
        )
        return stream_table(study.name, extension, *table(study))
