from django.urls import path

from reviewapp.withdrawal import views

urlpatterns = [
    path("participants/<int:pk>/withdraw/", views.confirm_withdrawal, name="withdraw"),
    path("withdrawals/", views.list_withdrawals, name="withdrawals"),
    path("withdrawals/<int:pk>/resume/", views.resume_withdrawal, name="resume_withdrawal"),
]
