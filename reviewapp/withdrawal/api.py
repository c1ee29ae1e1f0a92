from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from reviewapp.core.web.rest import build_slug_field, validate_data
from reviewapp.models import Corpus
from reviewapp.withdrawal.services import consent, withdrawal


class WithdrawalSerializer(serializers.Serializer):
    corpus = build_slug_field(Corpus.objects.all())
    participant = serializers.CharField()
    erase = serializers.BooleanField(default=False, help_text="If false, only say what would be done.")


class ConsentSerializer(serializers.Serializer):
    corpus = serializers.CharField()
    participant = serializers.CharField()


class WithdrawalViewSet(viewsets.ViewSet):
    @extend_schema(request=WithdrawalSerializer, responses=OpenApiTypes.OBJECT)
    def create(self, request: Any) -> Response:
        """Erase a participant for good. If `compacted` is then false, run `cogreview compact`."""
        data = validate_data(WithdrawalSerializer, request.data)
        result = withdrawal.withdraw_by_code(
            corpus=data["corpus"], code=data["participant"], erase=data["erase"], actor=request.user
        )
        return Response({"erased": data["erase"], **result.as_dict()})

    @extend_schema(request=ConsentSerializer, responses=OpenApiTypes.OBJECT)
    @action(detail=False, methods=["post"], url_path="consent")
    def record_consent(self, request: Any) -> Response:
        """Record that a withdrawn participant has consented again, which unblocks their code and audio."""
        data = validate_data(ConsentSerializer, request.data)
        record_ids = consent.record_consent(
            corpus_name=data["corpus"], code=data["participant"], actor=request.user
        )
        return Response({"withdrawals": record_ids})
