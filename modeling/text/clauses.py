"""Split a normalized line into clauses."""

import re

# A comma inside "no pauses, fillers, or repetitions" does not end the clause.
_LIST_COMMA = re.compile(
    r",(?= ?(?:n?or\b|或))"
    r"|,(?=(?: [\w-]+){1,3}(?:,(?: [\w-]+){1,3}){0,6},? n?or\b)"
    r"|,(?=\w{2,5}(?:[,、]\w{2,5}){0,6}或)"
)
_CLAUSE_BOUNDARY = re.compile(
    r"[,。;!?|—]|\.(?!\d)"
    r"|(?=但|然而|不过(?![多度分])|却|\b(?:but|however|although|though|whereas|while|despite|except)\b)"
)


def split_clauses(line: str) -> list[str]:
    parts = _CLAUSE_BOUNDARY.split(_LIST_COMMA.sub("、", line))
    return [clause for part in parts if (clause := part.strip())]
