"""Each format shows the same cells, and users' text stays text in all of them."""

import pickle
import random
import re
import string
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest

from formulae.report import Column, Notes, Report, Table, Text, anova_table, frame_table

AWKWARD = ["a_b", "50%", "R&D", "<img src=x>", "[T.6]", "$1 to $2", "a|b", "*x*", "\\input{x}"]


class Ranking(Report):
    def __init__(self, scores):
        super().__init__([Text(list(scores))], lambda: pd.DataFrame({"score": scores}))
        self.scores = scores

    def best(self):
        return max(self.scores, key=self.scores.get)


def show(*blocks):
    return Report(blocks, pd.DataFrame)


def numbered(rows):
    return Table([f"row{i}" for i in range(rows)], [Column("x", [str(i) for i in range(rows)])])


def everywhere(text):
    table = Table([text], [Column(text, [text])], text, text, label_heading=text)
    return show(table, Text([text], text), Notes([text]))


def random_names():
    generator = random.Random(0)
    return ["".join(generator.choices(string.punctuation + "ab1", k=6)) for _ in range(100)]


def test_blocks_are_a_blank_line_apart_and_empty_ones_vanish():
    report = show(Text(["ols(y ~ x)"], "Call:"), Notes([]), Text([]), numbered(1), Notes(["Hi."]))
    assert str(report) == repr(report) == "Call:\nols(y ~ x)\n\n     x\nrow0 0\n\nNotes:\n- Hi."


def test_notes_wrap_between_words():
    note = "some words " * 30 + "x" * 90 + " end"
    lines = str(show(Notes([note]))).splitlines()[1:]
    assert " ".join(lines).split() == ["-", *note.split()]
    assert [line.strip() for line in lines if len(line) > 80] == ["x" * 90]


def test_wide_combining_and_control_characters_keep_columns_aligned():
    table = Table(["東京", "e\u0301", "a\nb"], [Column("x", ["1", "2", "3"])])
    assert str(show(table)).splitlines() == ["     x", "東京 1", "e\u0301    2", "a\\nb 3"]


def test_rules_and_label_heading():
    columns = [Column("(1)", ["-5.34", "32"], "center")]
    report = show(Table(["wt", "N"], columns, label_heading="Term", rules=[1]))
    assert str(report).splitlines() == ["Term  (1)", "wt   -5.34", "----------", "N      32"]
    assert "wt & $-$5.34 \\\\\n\\midrule\nN & 32" in report.to_latex()
    assert '<tr class="fm-rule"><th scope="row" class="fm-left">N<' in report.to_html()


def test_ragged_table_is_refused():
    with pytest.raises(ValueError, match="'x' has 1 cells in a table of 2 rows"):
        Table(["a", "b"], [Column("x", ["1"])])


def test_stars_follow_the_p_value_wherever_it_stands():
    table = anova_table(["a", "b"], {"Pr(>F)": [0.002, np.nan], "Partial R2": [0.25, np.nan]})
    assert str(show(table)).splitlines()[:3] == [
        "  Pr(>F)    Partial R2",
        "a  0.002 **     0.2500",
        "b",
    ]


def test_frame_table_takes_any_column_type():
    frame = pd.DataFrame(
        {
            "terms": [("wt", "hp"), ("wt",)],
            "n": pd.array([1_000_000, None], dtype="Int64"),
            "x": pd.array([None, 0.5], dtype="Float64"),
            "g": pd.Categorical(["a", None]),
        },
        index=pd.Index([2, 1], name="size"),
    )
    assert str(show(frame_table(frame))).splitlines() == [
        "size  terms       n   x    g",
        "2    wt, hp 1000000  NA    a",
        "1        wt      NA 0.5 <NA>",
    ]


def test_table_without_rows_shows_its_headings():
    report = show(frame_table(pd.DataFrame({"estimate": []})))
    for rendered in (str(report), report.to_html(), report.to_latex(), report.to_markdown()):
        assert "estimate" in rendered


def test_frame_is_made_once_and_only_on_demand():
    calls = []
    report = Report([numbered(1)], lambda: calls.append(1) or pd.DataFrame({"x": [0]}))
    assert str(report)
    assert not calls
    assert report.frame is report.frame
    assert calls == [1]


def test_subclass_with_a_lambda_pickles():
    original = Ranking({"a": 1.0, "b": 2.0})
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(original))))
    assert (str(copy), copy.best()) == (str(original), "b")
    pd.testing.assert_frame_equal(copy.frame, original.frame)


def test_html_gives_back_the_text_that_went_in():
    for name in AWKWARD + random_names():
        page = ET.fromstring(everywhere(name)._repr_html_())
        assert "mathjax_ignore" in page.get("class")
        page.remove(page.find("style"))
        assert [text for text in page.itertext() if text.strip()] == [name] * 8 + ["Notes:", name]


def test_long_tables_scroll_in_html_and_break_across_pages_in_latex():
    short, long = show(numbered(5)), show(numbered(300))
    assert 'class="fm-box fm-long"' in long.to_html()
    assert 'class="fm-box fm-long"' not in short.to_html()
    assert "\\endhead" in long.to_latex()
    assert "longtable" not in short.to_latex()
    for rendered in (str(long), long.to_html(), long.to_latex(), long.to_markdown()):
        assert len(re.findall(r"row\d+", rendered)) == 300


@pytest.mark.parametrize(
    ("name", "latex", "markdown"),
    [
        ("a_b 50% R&D", r"a\_b 50\% R\&D", r"a\_b 50% R\&D"),
        ("<x>|", r"\textless{}x\textgreater{}\textbar{}", r"\<x\>\|"),
        ("[T.6]*", "{[}T.6{]}{*}", r"\[T.6\]\*"),
        (r"\x{$}", r"\textbackslash{}x\{\$\}", r"\\x{\$}"),
        ("a--λ", r"a-{}-$\lambda$", "a--λ"),
    ],
)
def test_escapes(name, latex, markdown):
    assert everywhere(name).to_latex().count(latex) == 9
    assert everywhere(name).to_markdown().count(markdown) == 9


def test_markdown_table():
    table = Table(["row0"], [Column("mean", ["1.5"])])
    assert show(table).to_markdown() == "|      | mean |\n| :--- | ---: |\n| row0 |  1.5 |\n"


def test_latex_keeps_the_indent_of_preformatted_lines():
    latex = show(Text(["root", "  leaf"], preformatted=True)).to_latex()
    assert r"\texttt{\mbox{}~~leaf}" in latex


def test_markdown_lines_open_no_list_and_close_no_fence():
    assert show(Text(["1. a", "- b", "1.5"])).to_markdown() == "1\\. a  \n\\- b  \n1.5\n"
    assert show(Text(["```"], preformatted=True)).to_markdown() == "````\n```\n````\n"


def test_html_sets_quoted_names_as_code_and_only_a_titles_first_line_in_bold():
    blocks = [Text(["body"], title="Table\n\nModel 1"), Notes(["See `a<b`, not 5` or 6`."])]
    html = Report(blocks, dict).to_html()
    assert "See <code>a&lt;b</code>, not 5` or 6`." in html
    assert '<div class="fm-title">Table</div><div class="fm-lines">Model 1</div>' in html
