from django.urls import path

from reviewapp.audit import views

urlpatterns = [
    path("audit/", views.list_events, name="audit"),
    path("audit/events.<slug:extension>", views.export_events, name="export_audit"),
]
