"""The undo log of an import that is too large for one transaction."""

from django.core.serializers.json import DjangoJSONEncoder
from django.db import models
from django.utils.translation import gettext as _

from modeling.errors import InvalidStateError
from reviewapp.models.corpora import Corpus


class PendingImport(models.Model):
    """Exists while an import is partly written. Deleting it commits the import."""

    corpus = models.OneToOneField(Corpus, models.CASCADE, related_name="+")

    @classmethod
    def require_none(cls, corpus: Corpus) -> None:
        """Raise InvalidStateError if `corpus` has rows that may still be reverted."""
        if cls.objects.filter(corpus=corpus).exists():
            message = _(
                "An import into %(name)s is incomplete. Wait until it finishes or a worker reverts it."
            )
            raise InvalidStateError(message % {"name": corpus.name})


class UndoRecord(models.Model):
    """A range of inserted rows, or one updated row if `old_values` is set."""

    model = models.CharField(max_length=100)
    first_id = models.BigIntegerField()
    last_id = models.BigIntegerField()
    # The subject of the values, so that a withdrawal deletes them.
    participant = models.ForeignKey("Participant", models.CASCADE, null=True, related_name="+")
    old_values = models.JSONField(null=True, encoder=DjangoJSONEncoder)
    new_values = models.JSONField(null=True, encoder=DjangoJSONEncoder)
