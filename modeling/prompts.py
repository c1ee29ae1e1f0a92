"""The prompt for a recording. It contains the task and the classes, and no data about the speaker."""

from modeling.normalization import choose_language
from modeling.records import Sample

# Keyed by language and task code. The texts are short because every epoch processes each token.
TASKS = {
    "en": {
        "AFT": "Name as many animals as possible.",
        "CTD": "Describe the Cookie Theft picture.",
        "FPD": "Describe a picture of a family's Chinese New Year dinner.",
        "PR": "Talk about family and personal experiences.",
    },
    "zh": {
        "AFT": "尽可能多地说出动物名称。",
        "CTD": "描述“偷饼干”图片。",
        "FPD": "描述全家吃年夜饭的图片。",
        "PR": "讲述家庭情况和个人经历。",
    },
}
TASK_LINE = {"en": "The speaker's task: {task}\n", "zh": "说话人的任务：{task}\n"}
QUESTION = {
    "en": "Judge the speaker's cognitive status ({classes}) from the recording, and explain why.",
    "zh": "请根据录音判断说话人的认知状态（{classes}），并说明理由。",
}


def build_prompt(sample: Sample) -> str:
    language = choose_language(sample.language)
    task = (sample.instruction or "").strip() or TASKS[language].get(sample.task)
    task_line = TASK_LINE[language].format(task=task) if task else ""
    return task_line + QUESTION[language].format(classes="/".join(sample.classes))
