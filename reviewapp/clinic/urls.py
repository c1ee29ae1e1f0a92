from django.urls import path

from reviewapp.clinic.services.collection import close_link, finish_visit, renew_link, reopen_visit
from reviewapp.clinic.views import collection_setup, phone, screenings, visits

urlpatterns = [
    path("visits/", visits.list_visits, name="visits"),
    path("visits/new/", visits.register_participant, name="register"),
    path("visits/<int:pk>/", visits.show_visit, name="visit"),
    path("visits/<int:pk>/renew/", visits.update_registration, {"service": renew_link}, name="renew_link"),
    path("visits/<int:pk>/close/", visits.update_registration, {"service": close_link}, name="close_link"),
    path(
        "visits/<int:pk>/finish/", visits.update_registration, {"service": finish_visit}, name="finish_visit"
    ),
    path(
        "visits/<int:pk>/reopen/", visits.update_registration, {"service": reopen_visit}, name="reopen_visit"
    ),
    path("visits/takes/<uuid:public_id>/restore/", visits.restore_take, name="restore_take"),
    path("visits/<int:pk>/screen/", visits.screen_visit, name="screen_visit"),
    path("visits/audio/<uuid:public_id>", visits.serve_visit_audio, name="visit_audio"),
    path("visits/setup/", collection_setup.list_collection_corpora, name="collection_setup"),
    path("visits/setup/<int:pk>/", collection_setup.edit_collection_steps, name="collection_steps"),
    path("visits/setup/<int:pk>/<slug:code>/clip", collection_setup.serve_step_clip, name="collection_clip"),
    path("collect/<slug:token>/", phone.show_phone_page, name="collect"),
    path("collect/<slug:token>/sequence", phone.allocate_sequence),
    path("collect/<slug:token>/finish", phone.finish_visit),
    path("collect/<slug:token>/<slug:code>/picture", phone.serve_step_picture),
    path("collect/<slug:token>/<slug:code>/clip", phone.serve_step_clip),
    path("collect/<slug:token>/<slug:code>/take", phone.upload_take),
    path("screenings/", screenings.list_screenings, name="screenings"),
    path("screenings/new/", screenings.upload_screening, name="screen_upload"),
    path("screenings/<int:pk>/", screenings.show_screening, name="screening"),
    path("screenings/<int:pk>/again/", screenings.repeat_screening, name="screen_again"),
    path("screenings/<int:pk>/report/", screenings.show_screening_report, name="screening_report"),
]
