"""The manual's commands and examples work, and say what the product says."""

import re
import shlex
import shutil

import pytest

from mobilediag.cli import COMMANDS, app
from testkit.support import ROOT, SAMPLES, run_cli

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "sample_models")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "120")


def test_the_readmes_commands_print_what_it_shows(checkout):
    sessions = re.split(r"(?m)^\$ mobilediag ", "".join(blocks(ROOT / "README.md", "console")))[1:]
    assert len(sessions) >= 6
    for session in sessions:
        command, _, shown = session.partition("\n")
        run = run_cli(*shlex.split(command))
        assert (run.returncode, run.stderr) == (int(shown.startswith("FAIL")), ""), command
        assert re.fullmatch("(?s:.*)".join(map(re.escape, shown.split("...\n"))), run.stdout), run.stdout


@pytest.mark.parametrize("code", blocks(ROOT / "docs" / "api.md", "python"), ids=lambda code: code.splitlines()[2][:30])
def test_the_api_examples_hold_their_own_assertions(checkout, code):
    assert "assert " in code
    exec(code, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if page.name not in readme] == []


@pytest.mark.parametrize("name", COMMANDS[:6])
def test_every_option_is_documented(name):
    # The sections on profile and chain point to verify's page for the options that they share.
    pages = {
        "scan": ["commands"],
        "diff": ["commands"],
        "profile": ["verify", "engines"],
        "chain": ["verify", "engines"],
    }
    page = "".join((ROOT / "docs" / f"{each}.md").read_text(encoding="utf-8") for each in pages.get(name, [name]))
    parameters = app.get_command(None, name).params
    options = [parameter.opts for parameter in parameters if parameter.opts[0].startswith("-")]
    assert [spellings for spellings in options if not any(spelling in page for spelling in spellings)] == []


def test_every_rewrite_is_documented():
    page = (ROOT / "docs" / "fix.md").read_text(encoding="utf-8")
    names = (path.stem.replace("_", "-") for path in (ROOT / "mobilediag" / "rewrites").glob("[a-z]*.py"))
    assert [name for name in names if f"`{name}`" not in page] == []
