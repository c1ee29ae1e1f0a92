"""The printed screening report stays on one A4 page with Markdown explanations."""

import re
from types import SimpleNamespace

import pytest

from reviewapp.clinic.queries.screening_report import render_report_page
from tests.explanations import LIST_EXPLANATION, TABLE_EXPLANATION

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("text", "finding_count", "selector"),
    [
        (TABLE_EXPLANATION, 1, ".markdown table"),
        ("### 分析\n" + "- **停顿：**较多\n" * 9, 4, ".markdown li"),
        (LIST_EXPLANATION, 4, ".finding p b"),
        (TABLE_EXPLANATION * 3, 4, ".finding p b"),
    ],
    ids=["table", "short lists", "flattened", "shortened"],
)
def test_report_fits_one_page(browser, text, finding_count, selector):
    finding = SimpleNamespace(
        explanation=text, label="MCI", trained_on=False, cut=False, contradicts=False, problems=[]
    )
    result = SimpleNamespace(findings=[finding] * finding_count, cautions=[])
    with browser.new_page() as page:
        page.set_content(render_report_page(result, None, as_file=True))
        assert page.locator(selector).count() > 0
        assert not re.search(r"\*\*|##|\|", page.inner_text("body"))
        assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(prefer_css_page_size=True))) == 1
