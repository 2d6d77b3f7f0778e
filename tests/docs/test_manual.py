"""The manual's links lead somewhere, and its commands have the flags that it gives them."""

import functools
import re

import pytest

from testbed.fabric import ROOT
from tests.support.programs import attempt

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
CALL = re.compile(r"(?:^|[ /])(?<!install )(?<!--target )graylink ([a-z][^#|;&>\n]*)", re.M)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", FENCED.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@functools.cache
def help_of(*command):
    return attempt(*command, "--help").stdout


def unknown_words(page):
    text = page.read_text()
    scripts = [code.replace("\\\n", "") for kind, code in FENCED.findall(text) if kind == "sh"]
    spans = re.findall(r"`([^`]+)`", FENCED.sub("", text))
    for call in CALL.findall("\n".join(scripts + spans)):
        words = call.partition(" -- ")[0].split()
        command = words[:2] if words[0] == "wan" and words[1:] else words[:1]
        if not re.search(rf"^\s+{command[-1]}\s", help_of(*command[:-1]), re.M):
            yield " ".join(command)
        for flag in re.findall(r"(?<!\S)--[\w.-]+", " ".join(words)):
            if not re.search(rf"{re.escape(flag)}(?![\w.-])", help_of(*command)):
                yield " ".join([*command, flag])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_only_what_exists(page):
    assert [*broken_links(page), *unknown_words(page)] == []


def test_what_does_not_exist_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A, b\n[1](#a-b) [2](#c) [3](gone.md)\n"
                    "`graylink mend` `graylink check --jso`\n"
                    "```sh\nsudo graylink wan top --json \\\n  --fast  # --no\n```\n")
    assert list(broken_links(page)) == ["#c", "gone.md"]
    assert list(unknown_words(page)) == ["wan top --fast", "mend", "check --jso"]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
