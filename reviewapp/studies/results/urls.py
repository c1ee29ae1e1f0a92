from django.urls import path

from reviewapp.studies.results import views
from reviewapp.studies.results.queries.data_dictionary import build_dictionary_table
from reviewapp.studies.results.queries.exports import build_ratings_table, build_scores_table

urlpatterns = [
    path("studies/<int:pk>/agreement/", views.show_agreement, name="agreement"),
    path("studies/<int:pk>/disagreements/", views.list_disagreements, name="disagreements"),
    path("studies/<int:pk>/methods/", views.show_methods, name="methods"),
    path("studies/<int:pk>/targets/", views.create_training_targets, name="targets"),
    path(
        "studies/<int:pk>/dictionary.<slug:extension>",
        views.export_table,
        {"build_table": build_dictionary_table, "suffix": "-dictionary"},
        name="dictionary",
    ),
    path("studies/<int:pk>/results/", views.show_results, name="results"),
    path("studies/<int:pk>/revisions/", views.list_revisions, name="revisions"),
    path("studies/<int:pk>/extractor/", views.select_extractor, name="extractor"),
    path("studies/<int:pk>/score/", views.score_study, name="score_study"),
    path(
        "studies/<int:pk>/ratings.<slug:extension>",
        views.export_table,
        {"build_table": build_ratings_table},
        name="export_ratings",
    ),
    path(
        "studies/<int:pk>/scores.<slug:extension>",
        views.export_table,
        {"build_table": build_scores_table, "suffix": "-scores"},
        name="export_scores",
    ),
]
