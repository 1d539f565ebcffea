import os
import shutil
import subprocess
import unittest

from harness import FLASHMOON, SMOLLM2, TINY, CommandTest, needs_smollm2

if os.name == "posix":
    from terminal import Terminal

needs_terminal = unittest.skipUnless(os.name == "posix", "needs a pseudo-terminal")


class Chat(CommandTest):
    def test_piped_messages_and_commands(self):
        lines = ["/max 3", "/greedy", "/think on", "/system Be kind.", "one\\", "two", "three"]
        lines += ["/reset", "/help", "/quit", "never read"]
        for device in self.devices():
            result = self.call("chat", *TINY[:2], "--device", device, input="\r\n".join(lines))
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertEqual(result.stderr.count("[3 tokens at "), 2)
            self.assertIn("cut short by the token limit", result.stderr)
            self.assertEqual("MATCH" in result.stderr, device == "gpu")

    def test_a_bad_command_is_reported_and_the_chat_goes_on(self):
        result = self.call("chat", *TINY, "--max-tokens=2", input="/temp x\n/topp 2\n/nope\nHi\n")
        self.assertEqual(result.returncode, 1)
        for text in ("needs a number", "top_p is 2", "no command /nope", "[2 tokens"):
            self.assertIn(text, result.stderr)

    def test_max_0_lifts_even_the_models_limit(self):
        model = shutil.copytree(TINY[1], self.folder / "model")
        (model / "generation_config.json").write_text('{"max_new_tokens": 3}')
        result = self.call("chat", model, "--context=99", input="Hi\n/reset\n/max 0\nHi\n")
        self.assertRegex(result.stderr, r"(?s)\[3 tokens.*\[\d\d tokens")

    def test_a_full_context_is_reported(self):
        result = self.call(
            "chat", *TINY, "--context=80", "--max-tokens=9", input="Hello there\n" * 4
        )
        self.assertIn("messages were dropped", result.stderr)

    @unittest.skipUnless("LOSING_GPU" in os.environ, "the library that loses the GPU is not built")
    def test_a_lost_gpu_is_opened_again_and_the_conversation_kept(self):
        if "gpu" not in self.devices():
            return
        command = ["chat", *TINY[:2], "--device=gpu", "--kv=f32", "--temperature=0"]
        command += ["--max-tokens=50", "--speculate=off"]
        healthy = self.output(*command, input="One\nTwo\n")
        # The checks at the start take about 60 submits, and each token two.
        env = {**os.environ, "LD_PRELOAD": os.environ["LOSING_GPU"], "LOSE_GPU_AT": "210"}
        result = self.call(*command, input="One\nTwo\n", env=env)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stderr, r"(?s)\[50 tokens.*was lost.*is kept.*\[50 tokens")
        self.assertEqual(result.stdout[-40:], healthy[-40:])

    @needs_terminal
    def test_neither_a_reply_nor_an_error_drives_the_terminal(self):
        def on_terminal(*arguments):
            screen, terminal = os.openpty()
            subprocess.run([FLASHMOON, *arguments], stdout=terminal, stderr=terminal)
            os.write(terminal, b"THE END")
            shown = b""
            while not shown.endswith(b"THE END"):
                shown += os.read(screen, 1000)
            os.close(screen)
            os.close(terminal)
            return shown.decode().replace("\r\n", "\n")

        controls = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
        babble = ["generate", *TINY, "--raw", "--temperature=50", "--top-k=0", "--top-p=1"]
        babble += ["--max-tokens=250", "Hi"]
        seed = next(n for n in range(99) if "\x1b" in self.output(*babble, f"--seed={n}"))
        shown = on_terminal(*babble, f"--seed={seed}")
        # The only sequences are the command's own, which dim a thought.
        self.assertNotRegex(shown.replace("\x1b[2m", "").replace("\x1b[0m", ""), controls)
        shown = on_terminal("generate", b"--model=\x1b]0;title\x07\xc2\x9b2J\x9b2J", "Hi")
        self.assertIn("'\ufffd]0;title\ufffd\ufffd2J\ufffd2J'", shown)

    @needs_smollm2
    @needs_terminal
    def test_pasting_and_ctrl_c_on_a_terminal(self):
        terminal = Terminal(self, "chat", SMOLLM2, "--device=cpu")
        terminal.read_until("> ")
        terminal.type(
            "\x1b[200~My name is Zoë.\nWrite a very long story about a dragon.\n\x1b[201~\r"
        )
        terminal.read_until("dragon.")
        terminal.read_until(" the ")
        terminal.type("\x03")
        terminal.read_until("stopped]")
        terminal.type("/max 1\rGo on.\r")
        # Only the new turn is read, so the conversation and its cache were kept.
        fresh = int(terminal.read_until(" read").split("; ")[-1].split()[0])
        self.assertLess(fresh, 20)
        terminal.type("/quit\r")
        self.assertEqual(terminal.process.wait(60), 0)
