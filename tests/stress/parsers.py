"""Fuzz targets: each of the project's parsers as a function of bytes, with valid samples.

`python -m tests.stress.parsers NAME SECONDS` fuzzes one under atheris (`pip install atheris`).
"""

import io
import json
import os
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import xlsxwriter

MANIFEST = (
    "participant_id,audio,task,label,moca,age,sex,split,transcript,transcript_file,explanation:a,prediction:a\n"
    'p1,a/b.wav,AFT,HC,27,70岁,女,test,"嗯，猫",,语句较短。,HC\n'
    "p2,c.wav,个人回忆,轻度认知障碍,,,,,,t.cha,,\n"
)
CHAT = (
    "@UTF8\n@Begin\n@Participants:\tPAR Participant, INV Investigator\n*INV:\twhat is it ? \x150_900\x15\n"
    "*PAR:\t&-uh <the boy> [//] the girl (..) is [: was] xxx . \x151000_4000\x15\n%mor:\tn|boy\n@End\n"
)
SRT = "1\n00:00:01,000 --> 00:00:02,500\n医生：请说\n\n2\n00:00:03,000 --> 00:00:04,000\n<i>猫 狗</i>\n"
TEXTGRID = (
    'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n2\n<exists>\n1\n'
    '"IntervalTier"\n"PAR"\n0\n2\n2\n0\n1.5\n"猫"\n1.5\n2\n"sil"\n'
)
PLAN = (
    'name = "e"\npreset = "methods"\ncorpora = ["c:AFT"]\nbaselines = ["ssl", "text"]\nseeds = [42, 1]\n'
    '[settings]\nepochs = 2\nlearning_rate = 1e-3\nobjective = "multi-task"\n[ssl]\nepochs = 1\n'
    '[models.compact]\nencoder = "x"\n'
)
PREDICTIONS = (
    "participant_id,recording_id,task,seed,label,p_hc,p_mci,p_ad,predicted\n"
    "a,1,AFT,42,HC,0.7,0.2,0.1,\nb,2,AFT,42,AD,10%,0.1,0.8,AD\n"
)
EXPLANATION = (
    "患者说“小男孩……拿了2块饼干”，又说‘the cat’。找词困难，不考虑AD。结论：符合轻度认知障碍（MCI）。"
)


def build_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()


def build_workbook(cells):
    with xlsxwriter.Workbook(buffer := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for address, value in cells.items():
            sheet.write(address, value)
    return buffer.getvalue()


def write_file(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def create_corpus_target(file_name):
    def parse_corpus(data, directory):
        from reviewapp.corpora.importing.readers.inputs import read_input

        path = write_file(directory / "input" / file_name, data)
        manifest, files = read_input(path, label_tables=[], temporary_directory=directory, loose=False)
        repr(manifest).encode()
        json.dumps(manifest.ignored_columns, ensure_ascii=False).encode()  # Stored in the job's result.
        for file in manifest.list_referenced_files():
            files.find_file(file)

    return parse_corpus


def parse_release(data, directory):
    from reviewapp.corpora.importing.readers.releases import read_release

    for name in ("train/cc/S001.wav", "test/Full_wave_enhanced_audio/S160.wav"):
        write_file(directory / name, b"")
    read_release(directory, [write_file(directory / "labels.txt", data)])


def parse_transcript(data, directory):
    from modeling.transcripts import read_transcript

    read_transcript(write_file(directory / "t.txt", data))


def parse_plan(data, directory):
    from reviewapp.experiments.plans import expand_plan_methods, read_plan

    plan = read_plan(write_file(directory / "plan.toml", data))
    json.dumps(expand_plan_methods(plan | {"baselines": ["ssl", "text"]}), default=vars, allow_nan=False)


def parse_result_table(data, directory):
    from reviewapp.studies.results.readers.rating_table import read_ratings
    from reviewapp.training.readers import read_predictions

    path = write_file(directory / "t.csv", data)
    read_ratings(path, range(1, 6)) if b"rater" in data else read_predictions(path)


def parse_response(data, _directory):
    from modeling.labels import CLASSES
    from modeling.llm.errors import RequestError
    from modeling.llm.text_extraction import parse_category, parse_keywords
    from modeling.metrics import hit_rate

    if text := data.decode(errors="ignore").strip():  # The client rejects an empty response.
        assert parse_category(text, CLASSES) in (*CLASSES, None)
        assert hit_rate.compute_hit_rate(words := hit_rate.extract_keywords(text), words) in (1, None)
        with suppress(RequestError):
            "".join(parse_keywords(text)).encode()


def match_quotes(data, _directory):
    from modeling.text.quotes import QuoteFinder

    explanation, *phrases = data.decode(errors="ignore").split("\n")
    finder = QuoteFinder(phrases)
    locations = [quote.location for quote in finder.find_quotes(explanation)]
    assert finder.count_quotes(explanation) == (sum(map(bool, locations)), len(locations))
    for location in filter(None, locations):
        assert location.start < len(phrases[location.first_phrase])
        assert location.end <= len(phrases[location.last_phrase])


PARSERS = {
    "csv": (create_corpus_target("m.csv"), [MANIFEST, MANIFEST.replace(",", "\t").encode("utf-16")]),
    "jsonl": (
        create_corpus_target("m.jsonl"),
        ['{"participant_id": 7, "audio": "a.wav", "note": "\\u732b", "age": 7e1}\n'],
    ),
    "xlsx": (
        create_corpus_target("m.xlsx"),
        [build_workbook({"A1": "participant_id", "B1": "audio", "A2": 7, "B2": "a.wav"})],
    ),
    "zip": (
        create_corpus_target("c.zip"),
        [build_zip({"c/manifest.csv": MANIFEST, "c/t.cha": CHAT, "c/录音/c.wav": ""})],
    ),
    "release": (parse_release, ["ID ; age; gender ;Label; mmse\nS001 ; 74; male ;0; NA\nS160;63;1;1;28\n"]),
    "transcript": (parse_transcript, [CHAT, SRT, TEXTGRID, "诊断：AD\n嗯，猫"]),
    "plan": (parse_plan, [PLAN]),
    "result_table": (parse_result_table, [PREDICTIONS, "item,rater,score\n1,a,3\n1,b,4.0\n2,a,NA\n"]),
    "response": (parse_response, [EXPLANATION, '```json\n["找词困难", "\\u732b"]\n```', "MCI"]),
    "quotes": (match_quotes, [f"{EXPLANATION}\n小男孩在那里\n拿了两块饼乾 2.5% the cat"]),
}


def get_samples(name):
    return [sample.encode() if isinstance(sample, str) else sample for sample in PARSERS[name][1]]


def is_accepted(name, data):
    """Return False if the parser `name` raises UserFacingError for `data`. Other exceptions propagate."""
    from modeling.errors import UserFacingError

    with tempfile.TemporaryDirectory() as directory:
        try:
            PARSERS[name][0](data, Path(directory))
        except UserFacingError as error:
            str(error).encode()
            return False
    return True


def fuzz_parser(name, seconds):
    import atheris
    import django

    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    with atheris.instrument_imports(include=["modeling", "reviewapp"]):
        django.setup()
        assert all(is_accepted(name, sample) for sample in get_samples(name))
    directory = Path(tempfile.mkdtemp(prefix="cogreview-fuzz-"))
    for index, sample in enumerate(get_samples(name)):
        write_file(directory / str(index), sample)
    options = [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={directory}/"]
    atheris.Setup([sys.argv[0], str(directory), *options], lambda data: is_accepted(name, data))
    atheris.Fuzz()


if __name__ == "__main__":
    fuzz_parser(*sys.argv[1:])
