from django.urls import path

from reviewapp.corpora.importing import views

urlpatterns = [
    path("corpora/upload/", views.upload_corpus, name="upload"),
    path("jobs/<int:pk>/check/", views.follow_check, name="follow_check"),
    path("jobs/<int:pk>/mapping/", views.edit_mapping, name="import_mapping"),
    path("jobs/<int:pk>/confirm/", views.confirm_upload, name="confirm_import"),
]
