"""Input in other encodings and line ends, and standard streams that fail."""

import shlex
import subprocess
import sys
import unittest

from harness import FLASHMOON, TINY, CommandTest

CHAT = ["chat", *TINY, "--max-tokens=4", "--temperature=0"]


class Encodings(CommandTest):
    def piped(self, data, *arguments):
        command = [FLASHMOON, *map(str, arguments)]
        return subprocess.run(command, input=data, capture_output=True)

    def test_piped_lines_may_end_in_any_way(self):
        lines = [b"/max 3", b"one\\", b"two", b"", b"three", b""]
        expected = self.piped(b"\n".join(lines), *CHAT)
        self.assertEqual(expected.stderr.count(b"[3 tokens"), 2)
        for end in (b"\r", b"\r\n"):
            self.assertEqual(self.piped(end.join(lines), *CHAT).stdout, expected.stdout)

    def test_a_file_in_another_encoding_is_named_with_its_own_offset(self):
        path = self.folder / "prompt.txt"
        text = "\ufeffUn\r\ncafé"
        for saved, cause in (
            (b"Un\r\ncaf\xe9", "prompt.txt is not valid UTF-8 at byte 7. It may be Latin-1"),
            (text.encode() + b"\x93", "prompt.txt is not valid UTF-8 at byte 12."),
            (text.encode("utf-16-le"), "prompt.txt is UTF-16"),
            (text.encode("utf-16-be"), "prompt.txt is UTF-16"),
            (text.encode("utf-32-le"), "prompt.txt is UTF-32"),
        ):
            path.write_bytes(saved)
            for command in (["generate", *TINY], ["perplexity", *TINY], ["tokenize", *TINY[:2]]):
                self.assert_fails(cause, *command, "--file", path)
        path.write_text("No mark", encoding="utf-16-le")
        self.assert_fails("is UTF-16", "generate", *TINY, "--file", path)

    def test_a_chat_skips_a_latin_1_line_and_stops_at_utf_16(self):
        result = self.piped(b"Hi\ncaf\xe9\nHi\n", *CHAT)
        self.assertIn(b"line 2 of standard input is not valid UTF-8 at byte 3", result.stderr)
        self.assertEqual((result.returncode, result.stderr.count(b"[4 tokens")), (1, 2))
        result = self.piped("Hi\nthere\n".encode("utf-16"), *CHAT)
        self.assertIn(b"standard input is UTF-16", result.stderr)
        self.assertEqual((result.returncode, result.stdout), (1, b""))


@unittest.skipUnless(sys.platform == "linux", "needs /dev/full")
class FailingStreams(CommandTest):
    def assert_stops(self, cause, redirection, *arguments):
        command = f"{shlex.join([FLASHMOON, *map(str, arguments)])} {redirection}"
        options = {"input": "Hi\nHi\n", "capture_output": True, "text": True, "timeout": 120}
        result = subprocess.run(f"exec {command}", shell=True, **options)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertEqual(result.stderr.count("flashmoon: "), 1, result.stderr)
        self.assertIn(cause, result.stderr)

    def test_output_that_cannot_be_written_ends_an_endless_reply(self):
        model = self.endless_model()
        for redirection, cause in ((">/dev/full", "No space left"), (">&-", "Bad file descriptor")):
            for command in (["generate", *model, "Hi"], ["chat", *model], ["--help"]):
                self.assert_stops(
                    f"cannot write to standard output: {cause}", redirection, *command
                )

    def test_input_that_cannot_be_read_is_an_error(self):
        for redirection in ("<&-", "</"):
            self.assert_stops("cannot read standard input", redirection, *CHAT)
            self.assert_stops("cannot read standard input", redirection, "generate", "--file=-")

    def test_a_line_that_never_ends_is_an_error(self):
        self.assert_stops("line 1 of standard input has more than the limit", "</dev/zero", *CHAT)
