from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models.functions import Lower
from django.utils.translation import gettext_lazy as _


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> User:
        return self.get(username__iexact=username)

    def filter_active_raters(self) -> models.QuerySet[User]:
        return self.filter(role=User.Role.RATER, is_active=True)


class User(AbstractBaseUser):
    class Role(models.TextChoices):
        RATER = "rater", _("Rater")
        STAFF = "staff", _("Clinic staff")
        ADMIN = "admin", _("Admin")

    username = models.CharField(_("User name"), max_length=50, unique=True)
    role = models.CharField(_("Role"), max_length=10, choices=Role, default=Role.RATER)
    is_active = models.BooleanField(default=True)
    temporary_password = models.BooleanField(default=False)  # Set by an admin; the user must change it.

    objects = UserManager()
    USERNAME_FIELD = "username"

    class Meta:
        ordering = ["role", "username"]
        constraints = [models.UniqueConstraint(Lower("username"), name="username_in_any_case")]
