from collections.abc import Callable

from django.contrib import messages
from django.contrib.auth import login, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from reviewapp.accounts.forms import ChangePasswordForm, FirstAdminForm, UserForm
from reviewapp.accounts.services import sign_in, users
from reviewapp.core.web.permissions import SignedInRequest, require_admin
from reviewapp.core.web.shortcuts import get_form_data, report_errors_as_messages, report_errors_on_form
from reviewapp.models import User


@login_not_required
def set_up_first_admin(request: HttpRequest, token: str) -> HttpResponse:
    if not users.is_setup_token(token):
        raise Http404
    form = FirstAdminForm(User(), *get_form_data(request))
    if form.is_valid():
        with report_errors_on_form(form):
            data = form.cleaned_data
            login(
                request,
                users.create_first_admin(
                    token=token, username=data["username"], password=data["new_password1"]
                ),
            )
            return redirect("home")
    return render(request, "form.html", {"form": form, "title": _("Create the first admin")})


def change_password(request: SignedInRequest) -> HttpResponse:
    form = ChangePasswordForm(request.user, *get_form_data(request))
    if form.is_valid():
        users.set_password(user=request.user, password=form.cleaned_data["new_password1"], actor=request.user)
        update_session_auth_hash(request, request.user)
        messages.success(request, _("Your password has been changed."))
        return redirect("home")
    return render(request, "accounts/password.html", {"form": form, "title": _("Change password")})


@require_admin
def list_users(request: SignedInRequest) -> HttpResponse:
    form = UserForm(*get_form_data(request))
    if form.is_valid():
        with report_errors_on_form(form):
            password = users.generate_password()
            user = users.create_user(
                **form.cleaned_data, password=password, temporary=True, actor=request.user
            )
            return _render_users_page(request, UserForm(), owner=user, password=password)
    return _render_users_page(request, form)


@require_POST
@require_admin
def reset_password(request: SignedInRequest, pk: int) -> HttpResponse:
    user = get_object_or_404(User.objects.exclude(pk=request.user.pk), pk=pk)
    return _render_users_page(
        request, UserForm(), owner=user, password=users.reset_password(user=user, actor=request.user)
    )


@require_POST
@require_admin
def set_active(request: SignedInRequest, pk: int, active: bool) -> HttpResponse:
    with report_errors_as_messages(request):
        users.set_active(user=get_object_or_404(User, pk=pk), active=active, actor=request.user)
    return redirect("users")


@require_POST
@require_admin
def apply_user_action(request: SignedInRequest, pk: int, service: Callable[..., None]) -> HttpResponse:
    service(user=get_object_or_404(User, pk=pk), actor=request.user)
    return redirect("users")


@require_POST
@require_admin
def issue_token(request: SignedInRequest) -> HttpResponse:
    return _render_users_page(
        request, UserForm(), token=users.issue_token(user=request.user, actor=request.user)
    )


def _render_users_page(request: HttpRequest, form: UserForm, **new_credentials: object) -> HttpResponse:
    """Render `new_credentials` directly, because a redirect would store them in the session."""
    context = {
        "form": form,
        "users": User.objects.select_related("auth_token"),
        "locked_users": sign_in.list_locked_users(),
    }
    response = render(request, "accounts/users.html", context | new_credentials)
    if new_credentials:
        response["Content-Location"] = reverse("users")  # Read by RepeatedPostMiddleware.
    return response
