"""The links at the top of the page, for admins and clinic staff."""

from collections.abc import Sequence
from typing import NamedTuple

from django import template
from django.http import HttpRequest
from django.urls import reverse
from django.utils.translation import gettext as _

from reviewapp.core.web.permissions import is_admin

register = template.Library()


class Link(NamedTuple):
    title: str
    address: str
    current: bool
    pages: Sequence[Link] = ()  # Shown in a second row while this section is current.


@register.simple_tag
def build_navigation(request: HttpRequest) -> list[Link]:
    def build_link(title: str, route: str, *other_prefixes: str) -> Link:
        address = reverse(route)
        return Link(title, address, request.path.startswith((address, *other_prefixes)))

    def build_section(title: str, *pages: Link) -> Link:
        return Link(title, pages[0].address, any(link.current for link in pages), pages)

    clinic = [build_link(_("Collection"), "visits"), build_link(_("Screening"), "screenings")]
    if not is_admin(request.user):
        return clinic
    return [
        *clinic,
        build_section(
            _("Data"),
            build_link(_("Corpora"), "corpora", "/recordings/", "/participants/"),
            build_link(_("Sources"), "sources"),
            build_link(_("Speech tasks"), "speech_tasks"),
        ),
        build_section(
            _("Modelling"), build_link(_("Models"), "runs"), build_link(_("Experiments"), "experiments")
        ),
        build_link(_("Studies"), "studies"),
        build_link(_("Jobs"), "jobs"),
        build_section(
            _("Administration"),
            build_link(_("Accounts"), "users"),
            build_link(_("Services"), "services", "/prompts/"),
            build_link(_("Audit"), "audit"),
            build_link(_("Server"), "status"),
        ),
    ]
