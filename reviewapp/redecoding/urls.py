from django.urls import path

from reviewapp.redecoding import views

urlpatterns = [path("corpora/<int:pk>/redecode/", views.redecode_audio, name="redecode_audio")]
