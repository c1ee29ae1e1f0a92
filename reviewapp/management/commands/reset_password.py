from argparse import ArgumentParser
from typing import Any

from reviewapp.accounts.services.users import reset_password, set_active
from reviewapp.management import base
from reviewapp.models import User


class Command(base.Command):
    help = "Unlock and enable an account, and print a temporary password for it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username")

    def handle(self, *args: Any, **options: Any) -> str:
        user = base.get_by_name(User.objects.all(), options["username"], "username")
        if not user.is_active:
            set_active(user=user, active=True, actor=None)
        return reset_password(user=user, actor=None)
