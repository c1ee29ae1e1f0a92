from django.db import models


class AuditEvent(models.Model):
    """Append-only, with no foreign keys, so it outlives its subject. Must contain no patient text or code."""

    at = models.DateTimeField(auto_now_add=True)
    actor = models.CharField(max_length=50, blank=True)  # blank if no user was signed in
    action = models.CharField(max_length=50)
    subject = models.CharField(max_length=100, db_index=True)  # table:id, or the URL path of a download
    detail = models.TextField(blank=True)
