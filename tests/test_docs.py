"""Every example in the manual runs, and every link leads somewhere."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
@pytest.mark.filterwarnings("ignore::formulae.ModelWarning")
def test_examples_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    """A `text` block straight after an example is what that example prints."""
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    pattern = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    for code, shown in re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE):
        exec(compile(code, page.name, "exec"), namespace)  # noqa: S102
        printed = capsys.readouterr().out
        assert not shown or printed.split() == shown.split()
    plt.close("all")


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    pages = [f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")]
    assert [page for page in pages if f"]({page})" not in readme] == []
