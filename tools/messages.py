"""Bring the Chinese catalog up to date with the source, and compile it. Run it as `make messages`."""

import io
from collections.abc import Iterator
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import extract
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po
from django.utils.translation.template import templatize

ROOT = Path(__file__).resolve().parents[1]
PO = ROOT / "reviewapp/locale/zh_Hans/LC_MESSAGES/django.po"
KEYWORDS = dict.fromkeys(("_", "gettext", "gettext_lazy"))


def extract_messages() -> Iterator[tuple[str, str]]:
    for path in sorted(
        [*ROOT.glob("modeling/**/*.py"), *ROOT.glob("reviewapp/**/*.py"), *ROOT.glob("templates/**/*.html")]
    ):
        code = path.read_text("utf-8")
        if path.suffix == ".html":
            code = "\n".join(line.strip() for line in templatize(code).splitlines())
        for _line, message, _comments, _context in extract("python", io.BytesIO(code.encode()), KEYWORDS):
            yield str(message), path.relative_to(ROOT).as_posix()


def build_catalog() -> Catalog:
    with PO.open("rb") as file:
        catalog = read_po(file)
    translations = {message.id: message.string for message in catalog if message.id}
    for message in translations:
        catalog.delete(str(message))
    for message, path in extract_messages():
        catalog.add(message, translations.get(message, ""), locations=[(path, 0)])
    return catalog


def compile_catalog(catalog: Catalog) -> bytes:
    file = io.BytesIO()
    write_mo(file, catalog)
    return file.getvalue()


def save_catalog(catalog: Catalog) -> None:
    with PO.open("wb") as file:
        write_po(file, catalog, width=0, include_lineno=False)
    PO.with_suffix(".mo").write_bytes(compile_catalog(catalog))


if __name__ == "__main__":
    save_catalog(catalog := build_catalog())
    for untranslated in (message.id for message in catalog if not message.string):
        print("Untranslated:", untranslated)
