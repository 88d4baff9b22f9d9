"""The manual's links lead somewhere, and its commands and options exist."""

import re
from functools import cache
from pathlib import Path

import pytest
import typer

from tenure.cli.main import app

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```.*?^```", re.M | re.S)
TENURE = typer.main.get_command(app)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return FENCED.sub("", page.read_text())


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def is_broken(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return not target.exists() or (bool(anchor) and anchor not in anchors(target))


def command_lines(page):
    """The words after `tenure`, in blocks and in inline code, up to where the shell would end the command."""
    blocks = "\n".join(FENCED.findall(page.read_text())).replace("\\\n", "").splitlines()
    indented = re.findall(r"^ {4}.*", prose(page), re.M)
    inline = re.findall(r"`([^`]+)`", prose(page))
    for text in (*blocks, *indented, *inline):
        for rest in re.findall(r"(?:^|(?<=[\s(]))(?:tenure|scripts/run) (?!tenure )(?=([^|&>)`#]*))", text):
            yield re.sub(r"'[^']*'?", "TEXT", rest).partition(" -- ")[0].split()


@cache
def subcommands(command):
    names = command.list_commands(None) if hasattr(command, "list_commands") else ()
    return {name: command.get_command(None, name) for name in names}


def options(command):
    return {"--help", *(flag for one in command.params for flag in (*one.opts, *one.secondary_opts))}


def all_options(command):
    return options(command).union(*map(all_options, subcommands(command).values()))


def unknown_words(words):
    command, rest = TENURE, words
    if not words or words[0].isupper():
        return []
    if not words[0].startswith("-"):
        if words[0] not in subcommands(TENURE):
            return words[:1]
        command, rest = subcommands(TENURE)[words[0]], words[1:]
        if (verbs := subcommands(command)) and rest:
            # A noun with no verb lists, or shows the one that is named.
            if rest[0] not in verbs and len(rest) > 1 and not any(word.startswith("-") for word in rest[:2]):
                return rest[:1]
            command = verbs.get(rest[0]) or (rest[0].startswith("-") and verbs.get("list")) or verbs["show"]
    return [
        word for word in rest if re.match("--?[a-z]", word) and word.split("=")[0] not in options(command)
    ]


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    assert [link for link in links(page) if is_broken(page, link)] == []


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links(README))


@each_page
def test_every_command_line_names_a_command_and_its_options(page):
    assert [(words, unknown) for words in command_lines(page) if (unknown := unknown_words(words))] == []


@pytest.mark.parametrize(
    "name", ["agent", "cli", "jobs", "replay", "reservations", "scheduling", "simulate", "usage"]
)
def test_every_option_in_a_table_belongs_to_some_command(name):
    rows = "".join(re.findall(r"^\|.*", prose(ROOT / "docs" / f"{name}.md"), re.M))
    named = set(re.findall(r"(?<=[` ])--[a-z][a-z-]*", rows))
    assert named
    assert named - all_options(TENURE) == set()


def test_the_reference_names_every_command():
    named = set(re.findall(r"`(?:tenure )?([a-z]+)", (ROOT / "docs" / "cli.md").read_text()))
    assert subcommands(TENURE).keys() - named == set()


def test_slips_are_caught(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "# A `b`\n[1](#a-b) [2](#c) [3](none.md)\n"
        "`tenure jbos`, `tenure node drian n1`, `tenure node n1 --json`\n"
        "```sh\nX=$(tenure token create a --rol b) tenure run --gpus 1 -- ls --all\n```\n"
    )
    assert [link for link in links(page) if is_broken(page, link)] == ["#c", "none.md"]
    slips = [word for words in command_lines(page) for word in unknown_words(words)]
    assert slips == ["--rol", "--gpus", "jbos", "drian"]
