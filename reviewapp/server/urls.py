from django.contrib.auth.decorators import login_not_required
from django.urls import path
from django.views.i18n import set_language

from reviewapp.server import views

urlpatterns = [
    path("", views.show_home, name="home"),
    path("healthz", views.check_health),
    path("language/", login_not_required(set_language), name="set_language"),
    path("pictures/<slug:digest>.webp", views.serve_picture),
]
