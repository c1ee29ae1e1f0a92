from typing import Any

from django.http import HttpResponse
from django.utils.translation import gettext as _
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.response import Response

from modeling.errors import InvalidInputError, InvalidStateError
from reviewapp.clinic.queries.screening_report import render_report_page
from reviewapp.clinic.queries.screening_result import ScreeningResult
from reviewapp.clinic.services import screenings
from reviewapp.core.web.rest import build_slug_field, validate_data
from reviewapp.models import Corpus, Job, Run, Screening, SpeechTask, Visit
from reviewapp.models.common import MAX_NAME


class ScreeningSerializer(serializers.ModelSerializer):
    state = serializers.CharField(source="job.state")
    error = serializers.CharField(source="job.error")
    corpus = serializers.CharField(source="visit.participant.corpus.name")
    participant = serializers.CharField(source="visit.participant.code")
    visit = serializers.CharField(source="visit.code")

    class Meta:
        model = Screening
        fields = ["id", "run", "job", "state", "error", "corpus", "participant", "visit"]


class ScreenAudioSerializer(serializers.Serializer):
    run = serializers.PrimaryKeyRelatedField(queryset=Run.objects.all())
    audio = serializers.ListField(child=serializers.FileField())
    task = build_slug_field(
        SpeechTask.objects.all(), "code", many=True, help_text="One for all files, or one for each."
    )
    participant = serializers.CharField(max_length=MAX_NAME)
    returning = serializers.BooleanField(default=False, help_text="The corpus already has this participant.")
    corpus = build_slug_field(Corpus.objects.all(), default=None, help_text="Default: screening.")
    language = serializers.ChoiceField(["zh", "en"], default="zh")


class ScreenVisitSerializer(serializers.Serializer):
    run = serializers.PrimaryKeyRelatedField(queryset=Run.objects.all())
    corpus = build_slug_field(Corpus.objects.all())
    participant = serializers.CharField()
    visit = serializers.CharField(required=False, help_text="Default: the one added last.")


class ScreeningViewSet(viewsets.ReadOnlyModelViewSet):
    """Screening support, not a diagnosis. Poll a screening until its state is done, failed or cancelled."""

    queryset = Screening.objects.select_related("job", "visit__participant__corpus")
    serializer_class = ScreeningSerializer

    @extend_schema(
        request={MultiPartParser.media_type: ScreenAudioSerializer}, responses={202: ScreeningSerializer}
    )
    def create(self, request: Any) -> Response:
        """Store one person's recordings as a new visit, and screen it."""
        data = validate_data(ScreenAudioSerializer, request.data)
        audio = screenings.pair_files_with_tasks(
            [(file.path, file.name) for file in data.pop("audio")], data.pop("task")
        )
        screening = screenings.start_screening_from_audio(
            audio=audio, code=data.pop("participant"), **data, actor=request.user
        )
        return Response(ScreeningSerializer(screening).data, 202)

    @extend_schema(request=ScreenVisitSerializer, responses={202: ScreeningSerializer})
    @action(["post"], detail=False)
    def visit(self, request: Any) -> Response:
        """Screen a visit that is already stored."""
        data = validate_data(ScreenVisitSerializer, request.data)
        visits = Visit.objects.filter(participant=data["corpus"].find_participant(data["participant"]))
        visit = (visits.filter(code=data["visit"]) if "visit" in data else visits).last()
        if visit is None:
            raise InvalidInputError(
                _("The corpus %(corpus)s has no such visit of the participant %(participant)s.") % data
            )
        screening = screenings.start_screening(run=data["run"], visit=visit, actor=request.user)
        return Response(ScreeningSerializer(screening).data, 202)

    @extend_schema(responses=OpenApiTypes.OBJECT)
    def retrieve(self, request: Any, *args: Any, **kwargs: Any) -> Response:
        """Once it is done, this also holds all that `cogreview screen --json` prints."""
        screening = self.get_object()
        result = (
            ScreeningResult.from_screening(screening).as_dict()
            if screening.job.state == Job.State.DONE
            else {}
        )
        return Response({**ScreeningSerializer(screening).data, **result})

    @extend_schema(responses={(200, "text/html"): OpenApiTypes.STR})
    @action(detail=True)
    def report(self, request: Any, pk: str) -> HttpResponse:
        """The printable report, as a file that needs no server."""
        screening = self.get_object()
        if screening.job.state != Job.State.DONE:
            raise InvalidStateError(_("This screening has no result yet."))
        return HttpResponse(
            render_report_page(ScreeningResult.from_screening(screening), screening, as_file=True),
            headers={"Content-Disposition": "attachment"},
        )
