from django.utils.translation import gettext as _

from reviewapp.demo.seed import seed_demo
from reviewapp.management.commands import serve


class Command(serve.Command):
    help = "Serve a synthetic study from a separate data directory."

    def print_startup_message(self, address: str) -> None:
        passwords = seed_demo()
        super().print_startup_message(address)
        self.stdout.write(_("Accounts and their passwords, which are new at every start:"))
        for username, password in passwords.items():
            self.stdout.write(f"  {username:8}{password}")
