"""Neutral speaker names, which reveal neither identity nor diagnosis."""

import re
from collections.abc import Iterable

INTERVIEWER = re.compile(
    r"(inv|investigator|interviewer|examiner|experimenter|doctor|clinician|医生|主试|访谈者|检查者)[\W\d_]*",
    re.IGNORECASE,
)
# Excludes "patient": a corpus that uses that word has a different one for healthy controls.
PARTICIPANT = re.compile(r"(par|participant|subject|受试者|被试)[\W\d_]*", re.IGNORECASE)


def assign_neutral_names(names: Iterable[str]) -> dict[str, str]:
    """Map each name to INV or PAR if its role is unambiguous, or else to S1, S2… in input order."""
    speakers = list(dict.fromkeys(names))
    non_interviewers = [name for name in speakers if not INTERVIEWER.fullmatch(name)]
    participants = [name for name in non_interviewers if PARTICIPANT.fullmatch(name)]
    if len(non_interviewers) == 1 < len(speakers):
        participants = non_interviewers
    roles = {name: "INV" for name in speakers if name not in non_interviewers}
    if len(participants) == 1:
        roles[participants[0]] = "PAR"
    unassigned = [name for name in non_interviewers if name not in roles]
    return roles | {name: f"S{number}" for number, name in enumerate(unassigned, 1)}
