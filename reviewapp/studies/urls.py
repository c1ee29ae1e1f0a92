from django.urls import path

from reviewapp.studies.services.studies import close_study, delete_study, open_study
from reviewapp.studies.views import practice, studies

urlpatterns = [
    path("studies/", studies.list_studies, name="studies"),
    path("studies/new/", studies.set_up_study, name="new_study"),
    path("studies/<int:pk>/", studies.show_study, name="study"),
    path(
        "studies/<int:pk>/open/",
        studies.apply_study_action,
        {"service": open_study},
        name="open_study",
    ),
    path(
        "studies/<int:pk>/close/",
        studies.apply_study_action,
        {"service": close_study},
        name="close_study",
    ),
    path(
        "studies/<int:pk>/delete/",
        studies.apply_study_action,
        {"service": delete_study},
        name="delete_study",
    ),
    path("studies/<int:pk>/practice/", practice.list_practice_cases, name="practice"),
    path("studies/<int:pk>/practice/<uuid:public_id>/", practice.edit_practice_case, name="practice_case"),
]
