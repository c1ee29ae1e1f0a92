from django.urls import path

from reviewapp.corpora.views import corpora, label_rules, recordings, speech_tasks

urlpatterns = [
    path("tasks/", speech_tasks.list_speech_tasks, name="speech_tasks"),
    path("tasks/new/", speech_tasks.edit_speech_task, name="new_speech_task"),
    path("tasks/<int:pk>/", speech_tasks.edit_speech_task, name="speech_task"),
    path("corpora/", corpora.list_corpora, name="corpora"),
    path("corpora/<int:pk>/", corpora.show_corpus, name="corpus"),
    path("corpora/<int:pk>/split/", corpora.draw_split, name="draw_split"),
    path("corpora/<int:pk>/labels/", label_rules.edit_label_rule, name="label_rule"),
    path("corpora/<int:pk>/manifest.<slug:extension>", corpora.export_manifest, name="export_corpus"),
    path("corpora/<int:pk>/tasks/<int:task_pk>/", speech_tasks.edit_corpus_task, name="corpus_task"),
    path("corpora/<int:pk>/transcribe/", recordings.transcribe_corpus, name="transcribe"),
    path("recordings/<uuid:public_id>/transcript/", recordings.edit_transcript, name="edit_transcript"),
    path("recordings/<uuid:public_id>/", recordings.show_recording, name="recording"),
    path("recordings/<uuid:public_id>/audio", recordings.serve_recording_audio, name="recording_audio"),
]
