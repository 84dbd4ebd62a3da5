"""The manual's links, and the command that writes the tutorial's tables."""

import re

import pytest
from manual import FENCE, ROOT
from support import command

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    """The headings, as GitHub turns them into anchors."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    file, _, anchor = link.partition("#")
    target = page.parent / file if file else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_leads_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page))
    assert [link for link in links if not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.+?\]\((docs/.+?)\)", prose(ROOT / "README.md"), re.MULTILINE)
    assert {ROOT / name for name in listed} == set(ROOT.glob("docs/*.md"))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_the_examples_can_be_written_twice(tmp_path):
    for _ in range(2):
        command("examples", cwd=tmp_path)
        assert contents(tmp_path / "examples") == contents(ROOT / "examples")


def test_the_examples_never_replace_another_file(tmp_path):
    (tmp_path / "examples").mkdir()
    (tmp_path / "examples/calls.csv").write_text("mine")
    assert "examples/calls.csv exists" in command("examples", cwd=tmp_path, status=2).stderr
    assert contents(tmp_path / "examples") == {"calls.csv": b"mine"}
