import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_examples_run():
    names = {}
    for code in re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text()):
        exec(code, names)
    assert names["accounts"].truly_fraud[names["suspects"].index].mean() > 0.6
    assert names["hidden"].truly_fraud.sum() < names["accounts"].truly_fraud.sum() / 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
