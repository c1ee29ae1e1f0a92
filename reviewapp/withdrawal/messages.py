"""Messages that describe a withdrawal, for the page and the command."""

from collections.abc import Iterator

from django.utils import timezone
from django.utils.translation import gettext as _

from reviewapp.withdrawal.services.withdrawal import Withdrawal


def describe_erased_data(withdrawal: Withdrawal) -> Iterator[str]:
    yield _("Recordings: %(recordings)d. Submitted reviews: %(submissions)d.") % vars(withdrawal)
    if withdrawal.studies:
        yield _("Studies whose figures change: %(names)s.") % {
            "names": ", ".join(map(str, withdrawal.studies))
        }
    if withdrawal.stopped_jobs:
        yield _("Jobs that are stopped: %(names)s. Except for imports, they go back in the queue.") % {
            "names": ", ".join(f"#{job.pk}" for job in withdrawal.stopped_jobs)
        }


def describe_remaining_data(withdrawal: Withdrawal) -> Iterator[str]:
    for run in withdrawal.trained_runs:
        yield _(
            "%(run)s learnt from this participant. Its weights, if it has any, may retain their words."
        ) % {"run": run}
    for path in withdrawal.backups:
        yield _("The backup %(path)s holds this participant. Make a new one, then destroy it.") % {
            "path": path
        }
    if moved := withdrawal.moved_backups:
        dates = sorted(timezone.localdate(backup.at) for backup in moved)
        yield _(
            "Backups that hold this participant, but are no longer where they were written: %(count)d, "
            "made from %(first)s to %(last)s. Destroy any copies of them."
        ) % {"count": len(moved), "first": dates[0], "last": dates[-1]}
    for namesake in withdrawal.namesakes:
        yield _(
            "The corpus %(name)s has the same code. If that is the same person, erase them there too."
        ) % {"name": namesake.corpus}
    for name in dict.fromkeys(f"{copy.corpus}/{copy.visit.participant.code}" for copy in withdrawal.copies):
        yield _(
            "%(name)s has a recording with the same sound. If that is the same person, erase them too."
        ) % {"name": name}
    yield _(
        "CogReview cannot reach the files that you imported from, exports and reports that were downloaded, "
        "or what was sent to an outside service."
    )


def get_not_compacted_message() -> str:
    return _(
        "Erased text may still be readable in the database's files. They were not rewritten because a backup "
        "is running, the disk is full, or raters would wait too long. Run “cogreview compact” when nobody "
        "is rating."
    )


def get_consent_message() -> str:
    return _("New consent is recorded. The participant can be imported or registered again.")
