import re

from reviewapp.models import LabelChange, Recording, Visit
from tests.clinic import VOICE_PATHS, upload_take


def open_details_form(client, url):
    """Load the form at `url`, and return a function that submits it with `changes`."""
    values = {field.name: field.value() or "" for field in client.get(url).context["form"]}
    initial = {f"initial-{name}": value for name, value in values.items()}
    return lambda **changes: client.post(url, values | initial | changes, follow=True).text


def test_only_admin_overwrites_scores(register, staff, admin):
    def get_stored_scores():
        return Visit.objects.values_list("label", "moca", "hkbc", "mmse").get()

    page = register().url
    submit_stale_form = open_details_form(staff, page)
    assert "are saved" in open_details_form(staff, page)(moca=27)
    assert get_stored_scores() == ("HC", 27, None, None)
    conflict_page = submit_stale_form(hkbc=18, mmse=25)
    assert "MoCA: 27" in conflict_page and get_stored_scores() == ("HC", 27, None, None)
    version = re.search('name="edit_version" value="(.+?)"', conflict_page)[1]
    submit_stale_form(hkbc=18, mmse=25, edit_version=version)
    assert get_stored_scores() == ("MCI", 27, 18, 25)
    for change in ({"moca": 10}, {"hkbc": ""}):
        assert "Only an admin" in open_details_form(staff, page)(**change)
    open_details_form(admin, page)(hkbc=28)
    assert get_stored_scores() == ("HC", 27, 28, 25)
    assert list(LabelChange.objects.values_list("before", "after")) == [("HC", "MCI"), ("MCI", "HC")]


def test_label_follows_scores(link, admin):
    upload_take(link, "AFT", VOICE_PATHS[0])
    page, labels = f"/recordings/{Recording.objects.get().public_id}/", []
    for change in ({"moca": 28}, {"diagnosis": "AD"}, {"moca": 20}):
        open_details_form(admin, page)(**change)
        labels.append(Visit.objects.get().label)
    assert labels == ["HC", "AD", "AD"]
