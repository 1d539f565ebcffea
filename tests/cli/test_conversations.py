"""The chat's /save, /load, /undo and /retry, and its history."""

import json
import os
import shutil
import stat
import unittest

from harness import TINY, CommandTest

if os.name == "posix":
    from terminal import PATIENCE_SECONDS, Terminal

UP, CTRL_C = "\x1b[A", "\x03"
EXCHANGE = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]


class ConversationTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.file = self.folder / "chat.json"

    def saved(self):
        return json.loads(self.file.read_bytes())

    def write(self, value, name="given.json"):
        path = self.folder / name
        path.write_bytes(value if isinstance(value, bytes) else json.dumps(value).encode())
        return path


class Conversations(ConversationTest):
    def chat(self, *lines, flags=("--temperature=0",), model=TINY, status=0):
        result = self.call(
            *("chat", *model, "--max-tokens=6", *flags),
            input="\n".join(lines),
            env={**os.environ, "HOME": str(self.folder)},
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def with_markers(self, start, end):
        folder = shutil.copytree(TINY[1], self.folder / "model", dirs_exist_ok=True)
        text = (folder / "tokenizer.json").read_text(encoding="utf-8")
        renamed = text.replace("<think>", start).replace("</think>", end)
        (folder / "tokenizer.json").write_text(renamed, encoding="utf-8")
        return ["--model", folder, "--device=cpu"]

    def test_a_loaded_conversation_goes_on_as_the_saved_one_did(self):
        first = self.chat("/system Be kind.", 'Zoë said "hi"', f"/save {self.file}").stdout
        self.assertEqual([each["role"] for each in self.saved()], ["system", "user", "assistant"])
        self.assertEqual(self.saved()[1], {"role": "user", "content": 'Zoë said "hi"'})
        unbroken = self.chat("/system Be kind.", 'Zoë said "hi"', "More").stdout
        self.assertEqual(first + self.chat("/load ~/chat.json", "More").stdout, unbroken)

    def test_a_thought_is_saved_apart_and_loaded_between_the_models_markers(self):
        for start, end, thought in (
            ("<think>", "</think>", "<think>\nHm.\n</think>\n\n"),
            ("<|channel>", "<channel|>", "<|channel>thought\nHm.<channel|>"),
        ):
            model = self.with_markers(start, end)
            inline = [EXCHANGE[0], {"role": "assistant", "content": thought + "Hello"}]
            given = self.write(inline)
            self.chat(f"/load {given}", f"/save {self.file}", model=model)
            self.assertEqual(self.saved()[1], {**EXCHANGE[1], "reasoning_content": "Hm."})
            again = [self.chat(f"/load {path}", "More", model=model) for path in (given, self.file)]
            self.assertEqual(again[0].stdout, again[1].stdout)

    def test_an_empty_thought_is_kept(self):
        messages = [EXCHANGE[0], {**EXCHANGE[1], "reasoning_content": ""}]
        self.chat(f"/load {self.write(messages)}", f"/save {self.file}")
        self.assertEqual(self.saved(), messages)

    def test_a_model_that_does_not_think_gets_no_thoughts(self):
        given = self.write([EXCHANGE[0], {**EXCHANGE[1], "reasoning": "Hm."}])
        model = self.with_markers("<a>", "<b>")
        result = self.chat(f"/load {given}", f"/save {self.file}", model=model)
        self.assertIn("thoughts are left out", result.stderr)
        self.assertEqual(self.saved(), EXCHANGE)
        as_text = [EXCHANGE[0], {**EXCHANGE[1], "content": "<think>Hm.</think> Hello"}]
        self.chat(f"/load {self.write(as_text)}", f"/save {self.file}", model=model)
        self.assertEqual(self.saved(), as_text)

    def test_files_and_paths_as_people_have_them(self):
        parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
        messages = [{"role": "developer", "content": "Be kind."}]
        messages += [{"role": "user", "content": parts, "name": "Zoë"}]
        messages += [{"role": "assistant", "content": None, "tool_calls": []}]
        text = json.dumps({"model": "x", "messages": messages}, indent=2).replace("\n", "\r\n")
        given = str(self.write(text.encode("utf-8-sig"), "my chat.json"))
        for path in (given, f'"{given}"', f"'{given}' ", given.replace(" ", "\\ ")):
            self.chat(f"/load {path}", "/save '~/chat.json'")
            self.assertEqual(
                [tuple(each.values()) for each in self.saved()],
                [("system", "Be kind."), ("user", "One\nTwo"), ("assistant", "")],
            )

    def test_a_file_that_is_refused_leaves_the_conversation(self):
        call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "f"}}]}
        image = {"role": "user", "content": [{"type": "image_url"}]}
        refusals = {
            "messages[1]: the chat cannot hold tool calls": [EXCHANGE[0], call],
            "a tool's result": [{"role": "tool", "content": "3", "tool_call_id": "1"}],
            "messages[0].content[0]: an image": [image],
            "messages[0].content is 3": [{"role": "user", "content": 3}],
            'role is "\\u001b[2J"': [{"role": "\x1b[2J", "content": ""}],
            "must be an object": ["Hi"],
            "neither a list of messages": {"prompt": "Hi"},
            "has no messages": [],
            "is not valid JSON": b'[{"role": ',
            "UTF-16": json.dumps(EXCHANGE).encode("utf-16"),
        }
        paths = [self.write(value, str(n)) for n, value in enumerate(refusals.values())]
        loads = [f"/load {path}" for path in (self.write(EXCHANGE), *paths, "absent", "~", "")]
        result = self.chat(*loads, f"/save {self.file}", status=1)
        for cause in (*refusals, "no file absent", "not a regular file", "needs the name"):
            self.assertIn(cause, result.stderr)
        self.assertEqual(self.saved(), EXCHANGE)

    def test_saving_replaces_only_a_conversation(self):
        others = [b"My notes", b"[1, 2]", json.dumps({"messages": EXCHANGE, "n": 2}).encode()]
        paths = [self.write(value, str(n)) for n, value in enumerate(others)]
        self.write(EXCHANGE * 2, self.file.name)
        saves = [f"/save {path}" for path in (*paths, "~/absent/chat.json", self.file)]
        result = self.chat(f"/save {self.file}", "Hi", *saves, status=1)
        self.assertEqual(result.stderr.count("replaces only a saved conversation"), 3)
        for text in ("no message to save", "cannot write", "in place of its 4 messages"):
            self.assertIn(text, result.stderr)
        self.assertEqual([path.read_bytes() for path in paths], others)
        self.assertEqual(len(self.saved()), 2)

    def test_undo(self):
        lines = ["/system Be kind.", "One", "Two", "/undo", f"/save {self.file}", "/undo", "/undo"]
        result = self.chat(*lines, "/retry", status=1)
        self.assertEqual([each["content"] for each in self.saved()[:-1]], ["Be kind.", "One"])
        self.assertRegex(result.stderr, "(?s)back: Two.*back: One.*to undo.*to retry")

    def test_a_retry_draws_anew_even_under_a_seed(self):
        def reply(seed, *lines):
            self.chat("Hi", *lines, f"/save {self.file}", flags=["--temperature=5", "--seed", seed])
            (_, answer) = self.saved()
            return answer

        self.assertNotEqual(reply(1, "/retry"), reply(1))
        self.assertEqual(reply(1, "/retry", "/retry"), reply(3))

    def test_a_failed_retry_loses_nothing(self):
        too_long = [{"role": "user", "content": "0123456789" * 20}, EXCHANGE[1]]
        lines = [f"/load {self.write(too_long)}", "/retry", f"/save {self.file}"]
        self.assertIn("a context of 64", self.chat(*lines, flags=["--context=64"], status=1).stderr)
        self.assertEqual(self.saved(), too_long)


@unittest.skipUnless(os.name == "posix", "needs a pseudo-terminal")
class OnTerminal(ConversationTest):
    def setUp(self):
        super().setUp()
        self.history = self.folder / "flashmoon" / "history"

    def start(self, model=(*TINY, "--max-tokens=1"), **variables):
        terminal = Terminal(self, "chat", *model, "--threads=1", variables=variables)
        terminal.read_until("> ")
        return terminal

    def send(self, terminal, keys):
        terminal.type(keys + "\r")
        terminal.read_until(" read")
        terminal.read_until("> ")

    def leave(self, terminal):
        terminal.type(f"/save {self.file}\r/quit\r")
        self.assertEqual(terminal.process.wait(PATIENCE_SECONDS), 0)

    def entries(self):
        return [json.loads(line) for line in self.history.read_bytes().splitlines()]

    def test_a_stopped_retry_loses_nothing(self):
        terminal = self.start([*self.endless_model(), "--temperature=0"])
        terminal.type(f"/load {self.write(EXCHANGE)}\r/retry\r")
        terminal.read_until("\ufffd")
        terminal.type(CTRL_C)
        terminal.read_until("as it was before /retry; stopped]")
        self.leave(terminal)
        self.assertEqual(self.saved(), EXCHANGE)

    def test_two_chats_share_a_history_that_a_third_recalls(self):
        first, second = self.start(), self.start()
        self.send(first, "one")
        self.send(second, "\x1b[200~Zoë\rtwo\x1b[201~")
        self.send(first, "three")
        self.send(first, "three")
        self.assertEqual(self.entries(), ["one", "Zoë\ntwo", "three"])
        self.assertEqual(stat.S_IMODE(self.history.stat().st_mode), 0o600)
        third = self.start()
        self.send(third, UP * 2)
        self.leave(third)
        self.assertEqual(self.saved()[0]["content"], "Zoë\ntwo")

    def test_a_damaged_history_stays_text_and_a_long_one_is_cut(self):
        self.history.parent.mkdir()
        old = "".join(json.dumps(f"{n:1000}") + "\n" for n in range(1100))
        self.history.write_bytes(old.encode() + b'"\\u001b[2Jhi"\n"torn\n\xff\n')
        terminal = self.start()
        self.send(terminal, UP)
        self.leave(terminal)
        self.assertEqual(self.saved()[0]["content"], "\ufffd[2Jhi")
        self.assertLess(self.history.stat().st_size, 600_000)
        self.assertEqual(stat.S_IMODE(self.history.stat().st_mode), 0o600)
        self.assertIn(b' 1099"\n', self.history.read_bytes())

    def test_a_chat_does_without_a_history(self):
        self.output("chat", *TINY, input="/help", env={"XDG_STATE_HOME": str(self.folder)})
        for variables in ({"FLASHMOON_NO_HISTORY": "1"}, {"XDG_STATE_HOME": str(self.write([]))}):
            terminal = self.start(**variables)
            self.send(terminal, "one")
            self.send(terminal, UP)
            self.leave(terminal)
            self.assertEqual([each["content"] for each in self.saved()[::2]], ["one", "one"])
        self.assertFalse(self.history.parent.exists())
