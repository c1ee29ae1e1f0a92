from xml.etree import ElementTree

import pytest

from modeling.figures import Bar, bars, matrix, stacked_bars
from modeling.figures.text_layout import estimate_width, wrap_text

UNSAFE_TEXT = "<script>\"&'\x00"


def parse_svg(svg):
    root = ElementTree.fromstring(svg)
    assert root.tag == "{http://www.w3.org/2000/svg}svg"
    for element in root.iter():
        element.tag = element.tag.partition("}")[2]
    return root


def find_groups(root):
    return {element.findtext("title"): element for element in root if element.tag in ("a", "g")}


def get_tick_y(root, name):
    """Return the y coordinate of a tick. Its line is the element before its label."""
    return float(root[[element.text for element in root].index(name) - 1].get("y1"))


def get_y_range(group):
    top, height = (float(group.find("rect").get(key)) for key in ("y", "height"))
    return top, top + height


@pytest.mark.parametrize(
    "svg",
    [
        bars([UNSAFE_TEXT], {UNSAFE_TEXT: [Bar(1, (0, 2), UNSAFE_TEXT)]}, UNSAFE_TEXT, title=UNSAFE_TEXT),
        stacked_bars([UNSAFE_TEXT], {UNSAFE_TEXT: [Bar(1, href=UNSAFE_TEXT)]}, UNSAFE_TEXT),
        matrix(
            [UNSAFE_TEXT],
            [UNSAFE_TEXT],
            [[1]],
            [[UNSAFE_TEXT]],
            row_title=UNSAFE_TEXT,
            column_title=UNSAFE_TEXT,
        ),
    ],
    ids=["bars", "stacked", "matrix"],
)
def test_labels_are_escaped_and_markup_is_csp_safe(svg):
    root = parse_svg(svg)
    assert root.find("a").get("href") == UNSAFE_TEXT[:-1]
    assert UNSAFE_TEXT[:-1] in [element.text for element in root.iter("text")]
    assert not [
        element for element in root.iter() if element.tag in ("script", "style") or "style" in element.attrib
    ]


def test_bars_and_error_bars_align_with_ticks():
    root = parse_svg(bars(["a", "b"], {"": [Bar(0.4, (0.2, 0.8)), -0.2]}, "y", (0, 1)))
    positive, negative = find_groups(root)["a: 0.40 [0.20, 0.80]"], find_groups(root)["b: −0.20"]
    assert get_y_range(positive) == pytest.approx((get_tick_y(root, "0.4"), get_tick_y(root, "0.0")))
    assert get_y_range(negative) == pytest.approx((get_tick_y(root, "0.0"), get_tick_y(root, "−0.2")))
    assert f"{get_tick_y(root, '0.2'):.2f}h8m-4 0V{get_tick_y(root, '0.8'):.2f}" in positive.find("path").get(
        "d"
    )


def test_bars_start_at_nonzero_axis_minimum():
    root = parse_svg(bars(["a"], {"": [4]}, "y", (1, 5)))
    assert get_y_range(find_groups(root)["a: 4.00"]) == pytest.approx(
        (get_tick_y(root, "4"), get_tick_y(root, "1"))
    )


def test_undefined_is_a_dash_and_zero_is_a_number():
    undefined, zero = find_groups(parse_svg(bars(["a", "b"], {"": [None, 0]}, "y"))).values()
    assert (undefined.findtext("text"), undefined.find("rect")) == ("—", None)
    assert zero.findtext("text") == "0.00"


@pytest.mark.parametrize("group_count", [1, 3, 8])
@pytest.mark.parametrize("series_count", [1, 2, 8])
def test_bars_do_not_overlap_or_overflow(group_count, series_count):
    names = [f"痴呆水平损害 number {index}" for index in range(8)]
    root = parse_svg(
        bars(names[:group_count], {name: [1] * group_count for name in names[:series_count]}, "y")
    )
    rectangles = [(float(rect.get("x")), float(rect.get("width"))) for rect in root.findall("g/rect")]
    edges = [round(edge, 1) for x, width in rectangles for edge in (x + 0.1, x + width - 0.1)]
    assert len(rectangles) == group_count * series_count
    assert edges == sorted(edges)
    assert 0 < edges[0] < edges[-1] < float(root.get("width"))


def test_hatchings_and_pattern_ids_are_unique():
    first, second = (parse_svg(bars(["a"], {name: [value] for name in "abcdefgh"}, "y")) for value in (1, 2))
    hatchings = {tuple(path.get("d") for path in element.iter("path")) for element in first.iter("pattern")}
    assert len(hatchings) == 8
    ids = [[element.get("id") for element in root.iter("pattern")] for root in (first, second)]
    assert [rect.get("fill") for rect in first.findall("g/rect")] == [
        f"url(#{pattern_id})" for pattern_id in ids[0]
    ]
    assert not set(ids[0]) & set(ids[1])


def test_stacked_segments_and_totals():
    root = parse_svg(stacked_bars(["a", "b"], {"HC": [1, None], "MCI": [0, None], "AD": [2, None]}, "n"))
    assert get_y_range(find_groups(root)["a · HC: 1"]) == pytest.approx(
        (get_tick_y(root, "1"), get_tick_y(root, "0"))
    )
    assert get_y_range(find_groups(root)["a · AD: 2"]) == pytest.approx(
        (get_tick_y(root, "3"), get_tick_y(root, "1"))
    )
    assert [element.text for element in root.findall("text[@font-weight]")] == ["3", "—"]


def test_matrix_cell_count_percentage_and_link():
    cells = find_groups(
        parse_svg(matrix(["HC", "AD"], ["HC", "none"], [[3, 1], [0, 0]], [[None, "/x"], [None, None]]))
    )
    assert [element.text for element in cells["HC → none: 1"].iter("text")] == ["1", "25%"]
    assert [element.text for element in cells["AD → HC: 0"].iter("text")] == ["0", "—"]
    assert [element.get("href") for element in cells.values()] == [None, "/x", None, None]


def test_rejects_series_of_wrong_length():
    with pytest.raises(ValueError, match="shorter"):
        bars(["a", "b"], {"s": [1]}, "y")


def test_text_width_and_wrapping():
    assert estimate_width("认知正常", 10) == 40
    assert wrap_text("PUTH-AD 动物流畅性测试", 100) == ["PUTH-AD", "动物流畅性测试"]
    assert wrap_text("动物流畅性测试", 53) == ["动物流畅", "性测试"]
