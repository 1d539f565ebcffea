"""The docs agree with the command and the examples."""

import re
from pathlib import Path

from harness import TINY, CommandTest

PAGES = [*Path().glob("*.md"), *Path("docs").glob("*.md"), Path("web/README.md")]
# Who runs the blocks of each language, and on which pages.
RUN_BY = {
    "cpp": ["README.md"],  # examples/readme.cpp
    "sh": ["README.md", "docs/building.md"],  # tests/install/test_docs.py
    "cmake": ["docs/building.md"],  # The same.
    "python": [
        "README.md",
        "docs/python.md",
        "docs/python-models.md",
        "docs/flash-attn.md",
        "docs/training.md",
        "docs/server.md",  # tests/server/test_manual.py
    ],  # tests/python/test_examples.py
    "js": ["README.md", "docs/web.md", "web/README.md"],  # web/tests
    "json": ["docs/completions.md"],  # tests/server/test_manual.py
    "nginx": ["docs/server.md"],  # tests/server/test_manual.py
    "mermaid": ["docs/architecture.md"],  # A diagram.
}


def read(path):
    return Path(path).read_text(encoding="utf-8")


def blocks_in(page):
    return re.findall(r"```(\w*)\n(.*?)```", read(page), re.S)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


class Docs(CommandTest):
    def options_of(self, *command):
        """Of the command and of those below it."""
        usage, _, below = self.output(*command, "--help").partition("SUBCOMMANDS:")
        options = set(re.findall(r"--[a-z][a-z-]*", usage))
        for name in re.findall(r"^  (\w+)", below, re.M):
            options |= self.options_of(*command, name)
        return options

    def test_the_manual_has_exactly_the_commands_options(self):
        documented = set(re.findall(r"--[a-z][a-z-]*", read("docs/cli.md")))
        self.assertEqual(documented, self.options_of())

    def test_the_manual_has_exactly_the_slash_commands(self):
        listed = re.findall(
            r"(?:^|(?<=, ))/[a-z]+", self.call("chat", *TINY, input="/help").stderr, re.M
        )
        self.assertEqual(set(re.findall(r"`(/[a-z]+)", read("docs/cli.md"))), set(listed))

    def test_every_example_has_a_test_that_runs_it(self):
        for page in PAGES:
            for language, _ in blocks_in(page):
                self.assertIn(page.as_posix(), RUN_BY.get(language, []), language)

    def test_the_readmes_cpp_is_part_of_a_program_that_runs(self):
        (block,) = [code for language, code in blocks_in("README.md") if language == "cpp"]
        program = (line.strip() for line in read("examples/readme.cpp").splitlines())
        for line in block.splitlines():
            self.assertIn(line, program)  # This consumes the program, so the order counts.

    def test_every_link_leads_somewhere(self):
        for page in PAGES:
            for file, anchor in re.findall(r"]\((?!https?:)([^)#]*)#?([^)]*)\)", read(page)):
                target = page.parent / (file or page.name)
                self.assertTrue(target.exists(), f"{page}: {file}")
                if anchor:
                    self.assertIn(anchor, anchors_of(target), page)
