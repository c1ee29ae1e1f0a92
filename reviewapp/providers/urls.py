from django.urls import path

from reviewapp.providers import views

urlpatterns = [
    path("corpora/<int:pk>/permissions/", views.edit_permissions, name="permissions"),
    path("services/", views.list_services, name="services"),
    path("services/<slug:use>/check/", views.check_service, name="check_service"),
    path("prompts/<str:name>/", views.edit_prompt, name="prompt"),
]
