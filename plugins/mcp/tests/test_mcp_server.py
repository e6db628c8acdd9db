"""The server with no other plugin. tests/integration has it answer real questions."""

import asyncio
import sys

from mcp import Client, StdioServerParameters

from tracelens_mcp.running import cut
from tracelens_mcp.server import SERVER


def test_it_lists_its_tools_and_names_a_missing_file():
    server = StdioServerParameters(command=sys.executable, args=["-m", "tracelens_core", "mcp"])

    async def ask():
        async with Client(server) as client:
            return await client.list_tools(), await client.call_tool("analyse", {"trace": "-gone"})

    listed, refusal = asyncio.run(ask())
    assert {tool.name for tool in listed.tools} == {"analyse", "explain", "sql", "what_if", "diff"}
    assert refusal.is_error and "-gone: no such file" in refusal.content[0].text


def test_a_misspelt_argument_is_refused():
    async def ask():
        async with Client(SERVER) as client:
            return await client.call_tool("analyse", {"trace": "t.json", "step": "3"})

    refusal = asyncio.run(ask())
    assert refusal.is_error
    assert refusal.content[0].text == "analyse takes no step. Its arguments are trace, steps, arch."


def test_a_long_answer_says_how_much_was_cut():
    assert cut("abcdef", 6) == "abcdef"
    assert cut("abcdef", 4) == "abcd… [2 more characters were cut]"
