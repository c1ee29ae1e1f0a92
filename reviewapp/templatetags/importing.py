from django import template

from reviewapp.corpora.importing.previews import build_preview_tables

register = template.Library()
register.filter(build_preview_tables)
