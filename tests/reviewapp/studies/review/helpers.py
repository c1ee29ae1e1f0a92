def get_assignments(rater, person=0):
    return list(rater.assignments.filter(case__recording__visit__participant__code=f"SECRET{person:03}"))


def submit_blind_steps(post_answers, *cases):
    return [post_answers(case, "54", step=step).json() for case in cases for step in (1, 2)][-1]
