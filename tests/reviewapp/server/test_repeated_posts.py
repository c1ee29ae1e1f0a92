import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from django import forms
from django.contrib.auth.hashers import check_password
from django.db import connection

from modeling.errors import InvalidStateError
from reviewapp.core.web.edit_version import EditVersion
from reviewapp.models import Corpus, User
from reviewapp.server import repeated_posts


def load_form(client, url, **fields):
    token = re.search('name="csrfmiddlewaretoken" value="(.+?)"', client.get(url).text)[1]
    return {"csrfmiddlewaretoken": token, **fields}


def find_password(response):
    return re.search('<code id="password">(.+?)</code>', response.text)[1]


def test_double_click_shows_the_password(admin):
    form = load_form(admin, "/users/", username="zhao", role="rater")

    def post_form(_index):
        response = admin.post("/users/", form)
        connection.close()
        return find_password(response)

    with ThreadPoolExecutor(4) as pool:
        (password,) = set(pool.map(post_form, range(4)))
    assert check_password(password, User.objects.get(username="zhao").password)


def test_late_reload_keeps_the_password(admin, raters, monkeypatch):
    monkeypatch.setattr(repeated_posts, "REPLAY_SECONDS", 0)
    url, form = f"/users/{raters[0].pk}/password/", load_form(admin, "/users/")
    password = find_password(admin.post(url, form))
    reloaded = admin.post(url, form, follow=True)
    assert "already been submitted" in reloaded.text and password not in reloaded.text
    assert check_password(password, User.objects.get(username="li").password)


def test_new_page_can_repeat_an_action(admin, raters):
    url = f"/users/{raters[0].pk}/password/"
    assert len({find_password(admin.post(url, load_form(admin, "/users/"))) for _ in range(2)}) == 2


def test_rejected_form_can_be_retried(admin, raters):
    form = load_form(admin, "/users/", username="li", role="rater")
    assert "is taken" in admin.post("/users/", form).text
    raters[0].delete()
    assert find_password(admin.post("/users/", form))


def test_stale_edit_needs_a_second_save():
    corpus = Corpus.objects.create(name="before")

    def build_version(data):
        return EditVersion(forms.Form(data), lambda: {"Name": Corpus.objects.get().name})

    def save_name(data, name):
        version = build_version(data)
        assert version.form.is_valid()
        with version.check_unchanged():
            Corpus.objects.update(name=name)

    opened = {"edit_version": build_version(None).form["edit_version"].value()}
    save_name(opened, "first")
    stale = build_version(opened)
    assert stale.form.is_valid()
    with pytest.raises(InvalidStateError, match="Name: first"), stale.check_unchanged():
        corpus.delete()
    save_name({"edit_version": stale.form["edit_version"].value()}, "second")
    assert Corpus.objects.get().name == "second"
