"""Reads Markdown for test_manual.py: its code blocks, shell commands, links and anchors."""

import re
import shlex
from collections import Counter
from functools import cache
from itertools import dropwhile, groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

CUT = "…"  # alone on a line, it stands for output that is left out


class Block(NamedTuple):
    language: str
    text: str
    section: str


class Command(NamedTuple):
    words: list[str]
    shown: list[str]


@cache
class Page:
    def __init__(self, path):
        self.path = path
        tokens = MarkdownIt("commonmark").enable("table").parse(path.read_text(encoding="utf-8"))
        self.blocks, headings = [], [""]
        for token, following in pairwise([*tokens, None]):
            if token.type == "heading_open":
                headings.append("".join(part.content for part in following.children))
            elif token.type in ("fence", "code_block"):
                self.blocks.append(Block(token.info, token.content, headings[-1]))
        inline = [part for token in tokens for part in token.children or ()]
        self.spans = [part.content for part in inline if part.type == "code_inline"]
        self.links = [
            url for part in inline if (url := part.attrGet("href") or part.attrGet("src"))
        ]
        self.anchors = _anchors(headings[1:])

    def mentioned_commands(self):
        """The words of every command in a shell block, in a CI job, or within a sentence."""
        lines = [span for span in self.spans if span.startswith("tracelens ")]
        for block in self.blocks:
            if block.language in ("sh", "console"):
                yield from (command.words for command in commands_in(block))
            else:
                lines += re.findall(r"^(?: *- run: )?(tracelens .*)", block.text, re.MULTILINE)
        for line in lines:
            yield from _split(re.sub(r"[\[\]]|\.\.\.|…", " ", line))  # the marks of a synopsis


def _anchors(headings):
    """As GitHub makes them."""
    slugs = Counter(re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings)
    return {slug + f"-{n}" * (n > 0) for slug, count in slugs.items() for n in range(count)}


def commands_in(block):
    """Every line of an `sh` block is a command. In `console`, those after `$ ` are."""
    commands = []
    for line in block.text.replace("\\\n", " ").splitlines():
        if block.language == "sh" or line.startswith("$ "):
            commands += [Command(words, []) for words in _split(line.removeprefix("$ "))]
        elif commands and line.strip() not in ("", CUT):
            commands[-1].shown.append(line.rstrip())
    return commands


def _split(line):
    """The commands of a shell line, without their variables and their programs' folders."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    for is_operator, group in groupby(lexer, lambda word: bool(re.fullmatch("[&|;<>]+", word))):
        words = list(dropwhile(re.compile(r"\w+=").match, group))
        if words and not is_operator:
            yield [Path(words[0]).name, *words[1:]]
