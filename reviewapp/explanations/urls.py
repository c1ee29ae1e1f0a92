from django.urls import path

from reviewapp.explanations.views import sources, teaching

urlpatterns = [
    path("corpora/<int:pk>/teach/", teaching.teach_corpus, name="teach"),
    path("sources/", sources.list_sources, name="sources"),
    path("sources/saw-label/", sources.update_saw_label, name="saw_label"),
]
