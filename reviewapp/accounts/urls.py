from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from reviewapp.accounts import views
from reviewapp.accounts.services.sign_in import unlock_user
from reviewapp.accounts.services.users import revoke_token

urlpatterns = [
    path("users/<int:pk>/unlock/", views.apply_user_action, {"service": unlock_user}, name="unlock_user"),
    path(
        "users/<int:pk>/token/revoke/",
        views.apply_user_action,
        {"service": revoke_token},
        name="revoke_token",
    ),
    path("login/", LoginView.as_view(template_name="accounts/login.html"), name="login"),
    path("logout/", LogoutView.as_view(), name="logout"),
    path("password/", views.change_password, name="change_password"),
    path("setup/<slug:token>/", views.set_up_first_admin, name="first_admin"),
    path("users/", views.list_users, name="users"),
    path("users/token/", views.issue_token, name="issue_token"),
    path("users/<int:pk>/password/", views.reset_password, name="reset_password"),
    path("users/<int:pk>/disable/", views.set_active, {"active": False}, name="disable_user"),
    path("users/<int:pk>/enable/", views.set_active, {"active": True}, name="enable_user"),
]
