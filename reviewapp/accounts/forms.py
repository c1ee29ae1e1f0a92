from typing import Any

from django import forms
from django.contrib.auth.forms import PasswordChangeForm, SetPasswordForm
from django.contrib.auth.validators import UnicodeUsernameValidator
from django.utils.translation import gettext_lazy as _

from modeling.errors import UserFacingError
from reviewapp.accounts.services import sign_in
from reviewapp.models import User


class NameForm(forms.Form):
    username = forms.CharField(label=_("User name"), max_length=50, validators=[UnicodeUsernameValidator()])


class UserForm(NameForm):
    role = forms.ChoiceField(
        label=_("Role"),
        choices=User.Role.choices,
        help_text=_("Clinic staff register, collect and screen. They cannot rate or administer."),
    )


class NewPasswordForm(SetPasswordForm):
    """Django's form, with shorter help text."""

    new_password1, new_password2 = SetPasswordForm.create_password_fields(
        _("New password"), _("The new password again")
    )
    new_password1.help_text = _("At least 8 characters, not all digits, and not a common password.")
    new_password2.help_text = ""


class FirstAdminForm(NewPasswordForm, NameForm):
    pass


class ChangePasswordForm(NewPasswordForm, PasswordChangeForm):
    def __init__(self, user: User, *args: Any) -> None:
        super().__init__(user, *args)
        self.username = user.username
        self.fields["old_password"].label = _("Current password")

    def clean_old_password(self) -> str:
        """Verify the password as a sign-in does, so that failed attempts count towards the lockout."""
        password: str = self.cleaned_data["old_password"]
        try:
            user = sign_in.verify_credentials(username=self.username, password=password)
        except UserFacingError as error:
            raise forms.ValidationError(str(error)) from None
        if not user:
            raise forms.ValidationError(_("That is not your current password."))
        return password

    def clean_new_password1(self) -> str:
        password: str = self.cleaned_data["new_password1"]
        if password.lower() in (self.data.get("old_password", "").lower(), self.username.lower()):
            raise forms.ValidationError(
                _("The new password must differ from the old one and from your user name.")
            )
        return password
