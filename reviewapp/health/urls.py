from django.urls import path

from reviewapp.health import views

urlpatterns = [
    path("status/", views.show_status, name="status"),
]
