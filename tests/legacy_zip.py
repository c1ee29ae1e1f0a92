import io
import zipfile


def build_legacy_zip(files, encoding):
    """Return a ZIP of {name: content} whose names are in `encoding`, without the UTF-8 flag.

    zipfile cannot write such names, so ASCII placeholders of the same length are replaced afterwards.
    """
    buffer, encoded_names = io.BytesIO(), {}
    with zipfile.ZipFile(buffer, "w") as archive:
        for index, (name, content) in enumerate(files.items()):
            encoded = name.encode(encoding)
            placeholder = f"~{index}".ljust(len(encoded), "~")
            encoded_names[placeholder.encode()] = encoded
            archive.writestr(placeholder, content)
    data = buffer.getvalue()
    for placeholder, encoded in encoded_names.items():
        # Once in the local header and once in the central directory.
        assert (len(placeholder), data.count(placeholder)) == (len(encoded), 2)
        data = data.replace(placeholder, encoded)
    return data
