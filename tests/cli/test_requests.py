"""generate --messages and --schema."""

import json
import signal
import subprocess

from harness import FLASHMOON, GOLDEN, TINY, CommandTest, needs_grammars

TOOLS = ["--model", GOLDEN / "tools", "--device=cpu"]
HI = [{"role": "user", "content": "Hi"}]
COLOUR = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "blue"]}},
    "required": ["colour"],
    "additionalProperties": False,
}


class Requests(CommandTest):
    def write(self, value, name="given.json"):
        path = self.folder / name
        path.write_text(json.dumps(value, indent=1).replace("\n", "\r\n"), encoding="utf-8-sig")
        return path

    def report(self, *arguments, **options):
        return json.loads(self.output("generate", *TINY, "--json", *arguments, **options))

    def test_messages_get_the_reply_and_the_keys_of_a_plain_prompt(self):
        flags = ["--max-tokens=9", "--temperature=1", "--seed=5", "--system=Be kind."]
        plain = self.report(*flags, "--top-logprobs=2", "Hi")
        given = self.report(*flags, "--top-logprobs=2", "--messages=-", input=json.dumps(HI))
        self.assertEqual(given.pop("message"), {"role": "assistant", "content": plain["text"]})
        self.assertEqual({**given, "timings": 0}, {**plain, "timings": 0})
        self.assertEqual(
            self.output("generate", *TINY, *flags, "--messages", self.write(HI)),
            self.output("generate", *TINY, *flags, "Hi"),
        )

    def test_the_reported_seed_repeats_a_reply(self):
        flags = ["--messages", self.write(HI), "--max-tokens=9", "--temperature=5"]
        first = self.report(*flags)
        self.assertEqual(self.report(*flags, "--seed", first["seed"])["ids"], first["ids"])

    def test_a_saved_chat_goes_on_with_a_prompt(self):
        file = self.folder / "chat.json"
        lines = f"One\n/save {file}\nTwo\n"
        chat = self.output("chat", *TINY, "--max-tokens=5", input=lines)
        reply = self.output("generate", *TINY, "--max-tokens=5", "--messages", file, "Two")
        self.assertEqual(chat[-len(reply) :], reply)

    def test_options_override_a_requests_fields(self):
        request = {"messages": [{"role": "developer", "content": "Be rude."}, *HI]}
        request |= {"max_completion_tokens": 8, "chat_template_kwargs": {"enable_thinking": True}}
        own = self.report("--messages", self.write(request))
        self.assertEqual(len(own["ids"]), 8)
        self.assertEqual(own["text"], "<think>\n" + own["message"]["reasoning_content"])
        flags = ["--max-tokens=4", "--think=off", "--system=Be kind."]
        overridden = self.report("--messages", self.write(request), *flags)
        plain = self.report(*flags, "Hi")
        for key in ("prompt_ids", "ids"):
            self.assertEqual(overridden[key], plain[key])

    @needs_grammars
    def test_a_schema_leaves_only_json_on_stdout(self):
        named = {"name": "answer", "schema": COLOUR}
        for schema in (COLOUR, named, {"type": "json_schema", "json_schema": named}):
            reply = self.output("generate", *TOOLS, "--schema=-", "Hi", input=json.dumps(schema))
            self.assertIn(json.loads(reply)["colour"], ("red", "blue"))

    @needs_grammars
    def test_thinking_goes_to_stderr_beside_a_schema(self):
        (end,) = json.loads(self.output("tokenize", *TOOLS[:2], "</think>"))
        # This bias ends the thought after a few tokens.
        flags = ["--think=on", f"--logit-bias={end}=4", "--presence-penalty=2"]
        result = self.call("generate", *TOOLS, *flags, "--schema", self.write(COLOUR), "Hi")
        self.assertIn(json.loads(result.stdout)["colour"], ("red", "blue"))
        self.assertRegex(result.stderr, r"(?s)^<think>\n.+\n</think>\n")

    @needs_grammars
    def test_json_that_is_cut_short_is_a_failure(self):
        command = ["generate", *TOOLS, "--schema", self.write(COLOUR), "Hi"]
        self.assert_fails("token limit", *command, "--max-tokens=3")
        self.assert_fails("ended before its JSON did", *command, "--stop=lour")
        report = json.loads(self.output(*command, "--max-tokens=3", "--json"))
        self.assertEqual(report["finish_reason"], "length")

    @needs_grammars
    def test_calls_are_shown_as_lines_of_json(self):
        function = {"name": "paint", "parameters": COLOUR, "strict": True}
        request = {"messages": HI, "tools": [{"type": "function", "function": function}]}
        request |= {"tool_choice": "required", "parallel_tool_calls": False}
        command = ["generate", *TOOLS, "--messages", self.write(request)]
        (call,) = map(json.loads, self.output(*command).splitlines())
        self.assertEqual(call["function"]["name"], "paint")
        (reported,) = json.loads(self.output(*command, "--json"))["message"]["tool_calls"]
        self.assertEqual(reported["function"], call["function"])

    def test_ctrl_c_gives_the_reply_so_far(self):
        request = self.write({"messages": HI, "ignore_eos": True})
        command = [FLASHMOON, "generate", *self.endless_model(), "--messages", request]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            process.stdout.read(1)
            process.send_signal(signal.SIGINT)
            self.assertTrue(process.stdout.read().endswith(b"\n"))
        self.assertEqual(process.returncode, 130)

    def test_faults_are_found_before_a_model_is_loaded(self):
        image = [{"role": "user", "content": [{"type": "image_url"}]}]
        for cause, text, *flags in (
            ("standard input is not valid JSON", "[", "--messages=-"),
            ("a list of messages, or a request", '{"prompt": "Hi"}', "--messages=-"),
            ("messages[0].content[0]", json.dumps(image), "--messages=-"),
            ("n is 2", json.dumps({"messages": HI, "n": 2}), "--messages=-"),
            ("which is an object", "[]", "--schema=-", "Hi"),
            ("give the text", "{}", "--schema=-"),
            ("only one of", "", "--messages=-", "--schema=-"),
            ("cannot read absent.json", "", "--messages=absent.json"),
            ("excludes", "", "--messages=-", "--raw"),
        ):
            self.assert_fails(cause, "generate", "--model=no model", *flags, input=text)
