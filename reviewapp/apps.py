from django.apps import AppConfig
from django.db.models.signals import post_migrate
from django.utils.translation import gettext, gettext_lazy

from modeling import messages

# Django messages that its Chinese catalog lacks. Listing them here adds them to the catalog of this app.
gettext_lazy("- Select an option -")


class ReviewAppConfig(AppConfig):
    name = "reviewapp"

    def ready(self) -> None:
        import reviewapp.health.checks  # noqa: F401
        from reviewapp.core.result_cache import clear_result_cache
        from reviewapp.corpora.services.speech_tasks import create_standard_tasks

        messages.translate = gettext
        post_migrate.connect(create_standard_tasks, sender=self)
        post_migrate.connect(clear_result_cache, sender=self)
