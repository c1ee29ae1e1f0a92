from django.db import models


class Lockout(models.Model):
    """The count of recent failed sign-ins for one user name, which need not exist."""

    # Hashed, because users sometimes type their password as the user name.
    name = models.CharField(max_length=64, unique=True)
    failures = models.PositiveSmallIntegerField(default=0)
    last_failure = models.DateTimeField(auto_now=True)
