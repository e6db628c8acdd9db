"""The manual is true: its commands run and print what it shows, and its links lead somewhere.

A page of the manual is followed from top to bottom in an empty folder that holds `examples/`.

| Block | What is done |
|---|---|
| `sh` | Run, unless it calls a program other than tracelens or a Python script, such as pip |
| `console` | Run. Lines shown must be printed, in order. The exit code is 0, or `$ echo $?`'s |
| `pycon` | Run as a doctest |
| `python` | Run. If its framework is not installed, as torch_npu is not, its section ends there |
"""

import ast
import doctest
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from manual_pages import Command, Page, commands_in

ROOT = Path(__file__).parents[2]
MANUAL = [
    ROOT / "README.md",
    *(ROOT / "docs" / name for name in ("collecting.md", "reports.md", "inputs.md")),
    *sorted(ROOT.glob("docs/tasks/*.md")),
]
EVERY_PAGE = sorted(
    page
    for pattern in ("*.md", "docs/**/*.md", "examples/**/*.md", "plugins/**/*.md")
    for page in ROOT.glob(pattern)
    if not any(part.startswith(".") for part in page.relative_to(ROOT).parts)
)
SHOW_CODE = ["echo", "$?"]


def name_of(path):
    return path.relative_to(ROOT).as_posix()


@pytest.fixture
def follow(run_cli, tmp_path):
    """Does what a page says, and gives the commands that it ran."""
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("tracelens-*"))

    def run(program, *arguments):
        if program == "tracelens":
            return run_cli(*arguments)
        done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    def run_shell(commands):
        for command, following in zip(commands, [*commands[1:], Command([], [])], strict=True):
            if command.words != SHOW_CODE:
                code, out, err = run(*command.words)
                expected = int(following.shown[0]) if following.words == SHOW_CODE else 0
                assert code == expected, f"{command.words} exits with {code}:\n{err}"
                printed = (line.rstrip() for line in (out + err).splitlines())
                for line in command.shown:
                    assert line in printed, (
                        f"{command.words} does not print\n{line}\nin\n{out}{err}"
                    )
                yield command.words

    def follow_page(path):
        ran, ended = [], set()
        for block in Page(path).blocks:
            assert block.language in ("sh", "console", "pycon", "python", "toml"), block
            if block.language == "python" and lacks_framework(block.text):
                ended.add(block.section)
            if block.section in ended:
                continue
            if block.language == "python":
                Path("block.py").write_text(block.text, encoding="utf-8")
                ran += run_shell([Command(["python", "block.py"], [])])
            elif block.language == "pycon":
                run_doctest(block.text)
            elif block.language == "toml":
                Path("block.toml").write_text(block.text, encoding="utf-8")
                words = ["run", "examples/synthetic_gpt.json.gz", "--config", "block.toml"]
                ran += run_shell([Command(["tracelens", *words], [])])
            elif all(map(can_run, commands := commands_in(block))):
                ran += run_shell(commands)
            else:
                assert block.language == "sh", f"shows output that cannot be checked: {block}"
        return ran

    return follow_page


def can_run(command):
    program, *arguments = command.words
    is_script = program == "python" and arguments[0].endswith(".py")
    return program == "tracelens" or is_script or command.words == SHOW_CODE


def lacks_framework(code):
    imported = re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE)
    return any(not name.startswith("tracelens") and not find_spec(name) for name in imported)


def run_doctest(text):
    differences = []
    test = doctest.DocTestParser().get_doctest(text, {}, "block", None, 0)
    doctest.DocTestRunner(verbose=False).run(test, out=differences.append)
    assert test.examples and not differences, "".join(differences)


def unknown_commands(path, run_cli):
    """With --help, a command checks its subcommands and flags, and then does nothing."""
    asked = set()
    for program, *words in Page(path).mentioned_commands():
        if program == "tracelens":
            first_flag = next((i for i, word in enumerate(words) if word[:1] == "-"), len(words))
            # A sentence may name a flag without its value.
            asked.add((*words[:first_flag], "--help", *words[first_flag:], "VALUE"))
    return [(words, outcome.err) for words in asked if (outcome := run_cli(*words)).code]


def dead_links(path):
    dead = []
    for link in Page(path).links:
        url = urlsplit(link)
        if url.scheme:
            continue
        target = path.parent / unquote(url.path) if url.path else path
        page = target / "README.md" if target.is_dir() else target
        if not target.exists() or (
            url.fragment and unquote(url.fragment) not in Page(page).anchors
        ):
            dead.append(link)
    return dead


@pytest.mark.parametrize("path", MANUAL, ids=name_of)
def test_a_page_of_the_manual_can_be_followed(path, follow):
    ran = follow(path)
    if path.name == "collecting.md":
        pytest.importorskip("torch")
        assert ["tracelens", "run", "traces"] in ran
    elif Page(path).blocks:
        assert ran


@pytest.mark.parametrize("path", EVERY_PAGE, ids=name_of)
def test_commands_and_python_parse(path, run_cli):
    assert unknown_commands(path, run_cli) == []
    for block in Page(path).blocks:
        if block.language == "python":
            ast.parse(block.text)


@pytest.mark.parametrize("path", EVERY_PAGE, ids=name_of)
def test_links_resolve(path):
    assert dead_links(path) == []


@pytest.fixture
def page_of(tmp_path):
    def write(text):
        (tmp_path / "page.md").write_text(text, encoding="utf-8")
        return tmp_path / "page.md"

    return write


GEMM = "$ tracelens model gemm 1000 1000 1000"


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("sh", "tracelens archs --wrong", "exits with 2"),
        ("sh", "python examples/missing.py", "exits with 2"),
        ("console", f"{GEMM}\nGFLOPs      3 (matrix_bf16)", "does not print"),
        ("console", f"{GEMM}\nFLOPs/byte  333.3\nGFLOPs      2 (matrix_bf16)", r"print\s+GFLOPs"),
        ("console", f"{GEMM}\n$ echo $?\n1", "exits with 0"),
        ("console", "$ nsys --version\n2026.1", "cannot be checked"),
        ("pycon", ">>> 1 + 1\n3", "Expected"),
        ("python", "import tracelens_missing", "exits with 1"),
        ("toml", "wrong_key = 1", "exits with 2"),
        ("", "output with no command", "language"),
    ],
)
def test_a_wrong_block_is_caught(language, text, complaint, follow, page_of):
    with pytest.raises(AssertionError, match=complaint):
        follow(page_of(f"```{language}\n{text}\n```"))


@pytest.mark.parametrize(
    "text",
    [
        "Use `tracelens run TRACE --wrong`.",
        "| a |\n|---|\n| `tracelens index wrong` |",
        "```sh\npip install . && A=1 .venv/bin/tracelens run TRACE \\\n  --wrong\n```",
        "```\ntracelens what-if TRACE [--scale A=B]... [--wrong]\n```",
        "```yaml\n  - run: tracelens diff a b --wrong 3\n```",
    ],
)
def test_a_wrong_command_is_caught_where_it_cannot_run(text, run_cli, page_of):
    [(_, message)] = unknown_commands(page_of(text), run_cli)
    assert "No such" in message and "wrong" in message


def test_a_dead_link_is_caught(page_of):
    text = "# The `a.b` page\n[1](#the-ab-page) [2](page.md#other) [3](other.md) ![4](x.png) [5](.)"
    assert dead_links(page_of(text)) == ["page.md#other", "other.md", "x.png"]
