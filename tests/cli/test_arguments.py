"""Numbers and texts reach the commands as they were typed."""

import json
import re
from pathlib import Path

from harness import GOLDEN, TINY, CommandTest

# The npm command is held to the same table. A text is the cause that a refusal names.
NUMBERS = json.loads(Path("tests/cli/numbers.json").read_text())
ODD_TEXTS = ["[[1122]]", "[[]]", "[a,b]", "[]", "{}", "%%", "++", "'a'", "a=", " 010 "]


class Numbers(CommandTest):
    def test_slash_commands_read_each_spelling_or_name_its_fault(self):
        for kind, command, label in (("whole", "/topk", "top-k"), ("real", "/temp", "Temperature")):
            lines = ["/temp 1", *(f"{command} {text}" for text in NUMBERS[kind])]
            notes = self.call("chat", *TINY, input="\n".join(lines)).stderr.splitlines()
            for (text, right), note in zip(NUMBERS[kind].items(), notes[-len(lines) + 1 :]):
                if isinstance(right, str):
                    self.assertRegex(note, f"^flashmoon: {command} .*{right}", text)
                else:
                    self.assertEqual(float(re.search(f"{label} ([^,]+)", note)[1]), right, text)

    def test_flags_read_them_alike(self):
        for text, right in NUMBERS["whole"].items():
            command = ["generate", *TINY, "--json", "--max-tokens=1", "--seed", text, "Hi"]
            if isinstance(right, str):
                self.assert_fails(right, *command)
            else:
                self.assertEqual(json.loads(self.output(*command))["seed"], right, text)

    def numeric_flags(self, *command):
        usage, _, below = self.output(*command, "--help").partition("SUBCOMMANDS:")
        for flag in re.findall(r"(--[a-z-]+) (?:U?INT|FLOAT)", usage):
            yield [*command, flag]
        for name in re.findall(r"^  (\w+)", below, re.M):
            yield from self.numeric_flags(*command, name)

    def test_no_flag_of_any_command_drops_a_decimal_comma(self):
        lists = ("--shape", "--depths", "--sequences")
        flags = [words for words in self.numeric_flags() if words[-1] not in lists]
        self.assertIn(["attend", "--scale"], flags)
        for words in flags:
            files = ["in", "-o", "out"] if words[0] == "attend" else []
            refusal = self.call(*words, "0,125", *files).stderr
            self.assertRegex(refusal, f"{words[-1]} needs .*comma")

    def test_the_items_of_a_list_are_decimal(self):
        for shape in ("1,2,1,010,010,4,4", "[1, 2, 1, 10, 10, 4, 4]"):
            report = self.output("bench", "attention", "--device=cpu", "--json", "--shape", shape)
            self.assertEqual(json.loads(report)[0]["shape"], [1, 2, 1, 10, 10, 4, 4])


class Texts(CommandTest):
    def generate(self, *arguments, **options):
        return json.loads(self.output("generate", *TINY, "--json", *arguments, **options))

    def prompt_ids(self, *arguments, **options):
        return self.generate("--max-tokens=1", *arguments, **options)["prompt_ids"]

    def test_no_text_is_taken_for_a_list_or_an_escape(self):
        for text in ODD_TEXTS:
            exact = json.loads(self.output("tokenize", *TINY[:2], "--file=-", input=text))
            self.assertEqual(json.loads(self.output("tokenize", *TINY[:2], text)), exact, text)
            self.assertIn(str(exact)[1:-1], str(self.prompt_ids(f"--system={text}", "Hi")), text)

    def test_a_stop_text_keeps_its_brackets(self):
        babble = ["--raw", "--temperature=50", "--top-k=0", "--seed=1", "--max-tokens=200", "Hi"]
        whole = self.generate(*babble)["text"]
        letter = re.search("[a-z]", whole)[0]
        stops = [f"--stop=[{letter}]", "--stop", f"[{letter},{letter}]", "--stop=[]"]
        self.assertEqual(self.generate(*stops, *babble)["text"], whole)
        stopped = self.generate(*stops, "--stop", letter, *babble)["text"]
        self.assertEqual(stopped, whole.partition(letter)[0])

    def test_an_empty_value_does_not_take_the_next_argument(self):
        self.assertEqual(self.prompt_ids("--system=", "Hi"), self.prompt_ids("--system", "", "Hi"))
        self.assertEqual(self.prompt_ids("--raw=", "Hi"), self.prompt_ids("--raw", "Hi"))

    def test_a_file_comes_before_the_prompt(self):
        path = self.folder / "doc.txt"
        path.write_bytes(b"One.\r\nTwo.\r\n")
        for raw in ([], ["--raw"]):
            expected = self.prompt_ids(*raw, "One.\nTwo.\n\nSummarise")
            self.assertEqual(self.prompt_ids(*raw, "--file", path, "Summarise"), expected)
            piped = self.prompt_ids(*raw, "--file", "-", "Summarise", input="One.\nTwo.")
            self.assertEqual(piped, expected)


class Commands(CommandTest):
    def test_a_misspelt_command_gets_the_list(self):
        self.assert_fails("no subcommand 'chta'; try chat, generate, ", "chta", "--device=cpu")
        self.assert_fails("no subcommand 'models'; try attention, kernels, ", "bench", "models")
        self.assert_fails("'\ufffd[2J'", "\x1b[2J")

    def test_chat_takes_a_bare_model_and_the_commands_of_other_chats(self):
        command = ["chat", GOLDEN / "qwen3", "--device=cpu", "--max-tokens=4", "--temperature=0"]
        once = self.output(*command, input="Hi")
        self.assertEqual(self.output(*command, input="Hi\n/clear\nHi\n/exit\nHi"), once * 2)
        self.assert_fails("excludes", *command, "--model=other")
