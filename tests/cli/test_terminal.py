"""The chat as someone at a terminal uses it."""

import os
import re
import signal
import subprocess
import sys
import unittest

from harness import CommandTest

if os.name == "posix":
    from terminal import PATIENCE_SECONDS, Terminal

CTRL_C, CTRL_D, LEFT = "\x03", "\x04", "\x1b[D"
MARKS_ON, MARKS_OFF = "\x1b[?2004h", "\x1b[?2004l"


def marked(text):
    return f"\x1b[200~{text}\x1b[201~"


@unittest.skipUnless(os.name == "posix", "needs a pseudo-terminal")
class OnTerminal(CommandTest):
    def setUp(self):
        super().setUp()
        self.chat = ["chat", *self.endless_model(), "--temperature=0", "--threads=1"]

    def start(self, *options):
        terminal = Terminal(self, *self.chat, *options)
        terminal.read_until(MARKS_ON)
        terminal.read_until("> ")
        return terminal

    def assert_sent(self, terminal, text):
        """The next reply is to this text alone. The tiny model has about a token for each byte."""
        piped = self.call(*self.chat, "--max-tokens=1", input=text.replace("\n", "\\\n")).stderr
        shown = terminal.read_until("(/max)]")
        read = [int(re.findall(r"; (\d+) read", notes)[-1]) for notes in (shown, piped)]
        self.assertEqual(read[0], read[1])

    def test_a_paste_that_ends_in_a_newline_waits_for_enter(self):
        for paste, text in (
            (marked("Zoë\r"), "Zoë"),
            (marked("/reset\r\n\tZoë\r\n"), "/reset\n\tZoë"),
            ("Zoë\rtwo\r", "Zoë\ntwo"),
            ("Zoë\ntwo\n", "Zoë\ntwo"),
        ):
            terminal = self.start("--max-tokens=1")
            terminal.type(paste)
            for _ in text.splitlines():
                terminal.read_until("\n  ")
            terminal.type(marked("more") + "\r")
            self.assert_sent(terminal, text + "\nmore")

    def test_enter_sends_a_paste_without_its_last_newline(self):
        terminal = self.start("--max-tokens=1")
        terminal.type(marked("one\rtwo\r") + "\r")
        self.assert_sent(terminal, "one\ntwo")

    def test_a_pasted_control_character_is_no_command(self):
        terminal = self.start("--max-tokens=1")
        terminal.type(marked("one\x15two") + f"{LEFT}\x7f\x7f\r")
        self.assert_sent(terminal, "one\ufffdo")

    def test_a_long_paste_during_a_reply_is_kept_whole(self):
        text = "é" + "0123456789" * 600
        for paste in (text, marked(text)):
            terminal = self.start()
            terminal.type("Hi\r")
            terminal.read_until("\ufffd")
            terminal.type(f"/reset\r/max 1\r{paste}\r{CTRL_C}")
            terminal.read_until("; stopped]")
            shown = terminal.read_until("Reading: ") + terminal.read_until(" tokens")
            exact = self.call(*self.chat, "--context=2", input=text).stderr
            self.assertIn(f" of {re.search(r'has ([0-9]+ tokens)', exact)[1]}", shown)

    def test_a_paste_that_is_stopped_while_it_is_read_is_forgotten(self):
        terminal = self.start("--max-tokens=1")
        terminal.type(marked("0123456789" * 10_000) + "\r")
        terminal.read_until("Reading: 0 of 100")
        terminal.read_until(" of 100")  # The first chunk, whose size depends on the CPU, is read.
        terminal.type(CTRL_C)
        terminal.read_until("the message is forgotten; stopped]")
        terminal.type("hi\r")
        self.assertLess(int(re.search(r"; (\d+) read", terminal.read_until("(/max)]"))[1]), 40)

    def test_ctrl_c_discards_a_draft(self):
        terminal = self.start("--max-tokens=1")
        terminal.type(marked("never\rsent"))
        terminal.read_until("sent")
        terminal.type(CTRL_C)
        terminal.read_until("\n> ")
        terminal.type("hi\r")
        self.assert_sent(terminal, "hi")

    def test_the_terminal_gets_its_modes_back(self):
        for leave, status in (
            (lambda terminal: terminal.type(CTRL_C + CTRL_D), 0),
            (lambda terminal: terminal.process.terminate(), -signal.SIGTERM),
        ):
            terminal = self.start()
            terminal.type("Hi\r")
            terminal.read_until("\ufffd")
            leave(terminal)
            terminal.read_until(MARKS_OFF)
            self.assertEqual(terminal.process.wait(PATIENCE_SECONDS), status)
            self.assertEqual(terminal.modes(), terminal.first_modes)

    @unittest.skipUnless(sys.platform == "linux", "other systems refuse the keys")
    def test_a_line_that_the_terminal_cut_is_not_sent(self):
        terminal = Terminal(self, *self.chat, stdout=subprocess.DEVNULL)
        terminal.type("x" * 6000 + "\r")
        terminal.read_until("the terminal cut line 1 of standard input at 4095 bytes")
