"""The releases' directory layouts with synthetic audio, because the real releases cannot be shared."""

import wave
import zlib
from functools import cache

import numpy as np

from modeling.audio.waveform import SAMPLE_RATE
from tests.files import write_wav
from tests.reprocessing import add_noise, reprocess_samples

CHAT = (
    "@UTF8\n@Begin\n@ID:\teng|Pitt|PAR|71;|male|ProbableAD||Participant|17||\n"
    "*PAR:\tthe boy is &uh falling . \x15100_900\x15\n@End\n"
)


@cache
def generate_babble(name, seconds=25):
    """Return noise bursts at the rate of syllables, seeded by `name`."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    count = seconds * SAMPLE_RATE
    amplitudes = random.uniform(0, 1, seconds * 8) ** 2 * (random.uniform(size=seconds * 8) > 0.3)
    envelope = np.interp(np.linspace(0, len(amplitudes), count), range(len(amplitudes)), amplitudes)
    return add_noise(0.2 * envelope * random.normal(size=count), random, 25)


def write_samples(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
    return path


@cache
def generate_reprocessed_copy(name):
    return reprocess_samples(generate_babble(name), np.random.default_rng(0))


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def write_adress(directory):
    """Write ADReSS and return its root. The test labels are in the root's parent."""
    root = directory / "ADReSS-IS2020-data"
    for stem in ("cc/S001", "cc/S002", "cd/S003", "cd/S004"):
        write_samples(root / f"train/Full_wave_enhanced_audio/{stem}.wav", generate_babble(stem[3:]))
        write_text(root / f"train/transcription/{stem}.cha", CHAT)
        write_wav(root / f"train/Normalised_audio-chunks/{stem}-1-0-500.wav")
    for code in ("S160", "S161", "S162"):
        write_samples(root / f"test/Full_wave_enhanced_audio/{code}.wav", generate_babble(code))
    write_text(root / "test/Transcription/S160.cha", CHAT)
    header = "ID   ; age; gender ;mmse\n"
    write_text(root / "train/cc_meta_data.txt", header + "S001 ;  70;  female ; 29\nS002 ; 62; male ; 30\n")
    write_text(root / "train/cd_meta_data.txt", header + "S003 ;  80;  female ; 11\nS004 ; 75; male ; NA\n")
    write_text(
        root / "test/meta_data.txt", "ID ; age; gender\nS160; 63; female\nS161; 55; male\nS162; 59; male"
    )
    write_text(
        directory / "2020Labels.txt",
        "ID   ; age; gender; Label ; mmse\nS160; 63; 1; 0 ; 28\nS161; 55; 0; 1 ; 19\nS162; 59; 0; 1 ; 12\n",
    )
    return root


def write_adresso(directory):
    """adrso001 is S001, adrso004 is S160, adrsdt1 is S003 and adrsdt2 is S161.

    The speaker table says that adrso001 and adrso002 are one person.
    """
    root = directory / "ADReSSo21"
    sounds = {
        "train/audio/cn/adrso001": generate_reprocessed_copy("S001"),
        "train/audio/cn/adrso002": generate_babble("adrso002"),
        "train/audio/ad/adrso003": generate_babble("adrso003"),
        "train/audio/cn/adrso004": generate_reprocessed_copy("S160"),
        "test-dist/audio/adrsdt1": generate_reprocessed_copy("S003"),
        "test-dist/audio/adrsdt2": generate_reprocessed_copy("S161"),
        "test-dist/audio/adrsdt10": generate_babble("adrsdt10"),
    }
    for stem, sound in sounds.items():
        write_samples(root / f"diagnosis/{stem}.wav", sound)
    write_wav(root / "progression/train/audio/decline/adrsp003.wav")
    write_text(root / "diagnosis/train/segmentation/cn/adrso001.csv", ",speaker,begin,end\n1,PAR,1500,4200\n")
    write_text(
        root / "diagnosis/train/adresso-train-mmse-scores.csv",
        '"","adressfname","mmse","dx"\n"1","adrso002",27,"cn"\n"2","adrso003",14,"ad"\n',
    )
    label_directory = directory / "ground truth of test sets"
    write_text(
        label_directory / "task1.csv",
        '"ID","Dx"\nadrsdt1,ProbableAD\nadrsdt2,ProbableAD\n"adrsdt10","Control"\n',
    )
    write_text(label_directory / "task2.csv", "ID,MMSE\nadrsdt1,11\nadrsdt2,19\nadrsdt10,30\n")
    write_text(
        directory / "MMSE scores/dx-mmse.csv",
        "adressfname,id,dataset,test\nadrso001,901-0,a,FALSE\nadrso002,901-2,a,FALSE\nadrso003,902-0,a,FALSE\n",
    )
    return directory


def write_ncmmsc(directory):
    root = directory / "NCMMSC2021_AD"
    for stem in (
        "long/train/AD/AD_F_012345_001",
        "long/train/AD/AD_F_012345_002",
        "long/train/MCI/MCI_F_012345_001",
        "long/train/MCI/MCI_M_654321-001",
        "long/train/MCI/MCI_M_654321_002",
        "long/train/HC/HC_M_000007_001",
        "long/test_have_label/HC_F_222222_001",
        "long/test_none_label/F_222222_001",
        "6s/train/AD/AD_F_012345_003",
    ):
        write_wav(root / f"AD_dataset_{stem}.wav")
    write_text(root / "AD_6s_test_label.csv", "name,label\n001.wav,HC_F_222222_001.wav\n")
    return root
