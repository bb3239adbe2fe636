import re
from pathlib import Path

import pytest
import typer

import pu_spark as pu
from pu_spark.cli.commands import app
from pu_spark.data.config import Config
from pu_spark.data.text import TextOptions
from pu_spark.store.schemas import SCHEMAS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_python_examples_run():
    names = {}
    for code in re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/python.md").read_text()):
        exec(code, names)
    assert names["accounts"].truly_fraud[names["suspects"].index].mean() > 0.6
    assert names["hidden"].truly_fraud.sum() < names["accounts"].truly_fraud.sum() / 2


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("configuration.md", list(Config.model_fields)),
        ("files.md", list(TextOptions.model_fields)),
        ("running.md", [f"pu-spark {name}" for name in typer.main.get_command(app).commands]),
        ("tables.md", [name for fields in SCHEMAS.values() for name, _, _ in fields]),
    ],
    ids=["keys", "options", "commands", "columns"],
)
def test_the_reference_names_everything(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if not re.search(f"`{name}[` ]", text)] == []


def test_the_classes_that_the_reference_names_exist():
    table = re.search(r"(?s)\| method \| class.*?\n\n", (ROOT / "docs/python.md").read_text())[0]
    classes = set(re.findall(r"`([A-Z]\w+)`", table))
    assert classes
    assert classes <= set(dir(pu))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
