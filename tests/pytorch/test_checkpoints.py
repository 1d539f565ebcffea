"""A folder that transformers loads gives transformers' tokens, however it was saved."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from harness import FLASHMOON, GOLDEN

PROMPT = "Hello there"
COUNT = 6
EMBEDDING = "model.embed_tokens.weight"
HEAD = "lm_head.weight"
INDEX = "model.safetensors.index.json"


class Folder:
    """A copy of a tiny checkpoint."""

    def __init__(self, name, path):
        self.path = Path(shutil.copytree(GOLDEN / name, path / name))

    def read(self, name):
        return json.loads((self.path / name).read_text())

    def write(self, name, value):
        (self.path / name).write_text(json.dumps(value))

    def update(self, name, **changes):
        self.write(name, self.read(name) | changes)

    def remove(self, name):
        (self.path / name).unlink()

    def change_tensors(self, change, name="model.safetensors"):
        tensors = change(load_file(self.path / name))
        self.remove(name)
        save_file({key: value.clone() for key, value in tensors.items()}, self.path / name)

    def model(self):
        return AutoModelForCausalLM.from_pretrained(self.path, dtype=torch.float32)

    def shard(self):
        model = self.model()
        self.remove("model.safetensors")
        model.save_pretrained(self.path, max_shard_size="100KB")

    def flashmoon(self, command, *arguments):
        line = [FLASHMOON, command, "--model", self.path, *arguments]
        result = subprocess.run(line, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def generate(self, *arguments):
        return self.flashmoon("generate", "--device=cpu", "--kv=f32", "--json", *arguments)


def each(*cases):
    return pytest.mark.parametrize("change", cases, ids=lambda case: case.__name__)


def a_head_of_its_own(folder):
    folder.change_tensors(lambda old: old | {HEAD: old[EMBEDDING].flip(0)})


def only_the_head(folder):
    folder.change_tensors(lambda old: {HEAD: old.pop(EMBEDDING)} | old)


def saved_without_the_head_class(folder):
    model = folder.model().model
    folder.remove("model.safetensors")
    model.save_pretrained(folder.path)


def saved_inside_a_wrapper(folder):
    folder.change_tensors(lambda old: {f"model.{name}": value for name, value in old.items()})
    folder.update("config.json", architectures=["FSDPQwen3ForCausalLM"])


def in_f64(folder):
    folder.change_tensors(lambda old: {name: value.double() for name, value in old.items()})


def a_new_file_beside_old_shards(folder):
    folder.shard()
    shutil.copy(GOLDEN / "qwen3/model.safetensors", folder.path)
    folder.change_tensors(lambda old: old | {"model.norm.weight": -old["model.norm.weight"]})


def a_new_file_beside_an_old_index(folder):
    folder.write(INDEX, {"metadata": {}, "weight_map": {EMBEDDING: "deleted.safetensors"}})


def an_index_that_omits_a_head(folder):
    folder.shard()
    shard = folder.read(INDEX)["weight_map"][EMBEDDING]
    folder.change_tensors(lambda old: old | {HEAD: old[EMBEDDING].flip(0)}, shard)


def weights_that_the_config_names(folder):
    shutil.copy(folder.path / "model.safetensors", folder.path / "tuned.safetensors")
    folder.change_tensors(lambda old: old | {HEAD: old[EMBEDDING].flip(0)}, "tuned.safetensors")
    folder.update("config.json", transformers_weights="tuned.safetensors")


def pythons_own_floats(folder):
    folder.update("config.json", clip=[math.inf, -math.inf, math.nan], note='a "NaN" \\')
    folder.update("generation_config.json", best_loss=math.inf)
    folder.update("tokenizer_config.json", model_max_length=math.inf)


def other_names_for_the_same_maths(folder):
    folder.update("config.json", hidden_act="swish", layer_types=["attention"] * 2)


def a_window_that_hides_nothing(folder):
    window = {"use_sliding_window": True, "max_window_layers": 0, "sliding_window": 1024}
    folder.update("config.json", layer_types=None, **window)


def linear_rope(folder):
    folder.update("config.json", rope_scaling={"type": "linear", "factor": 4.0})


def dynamic_rope(folder):
    folder.update("config.json", rope_scaling={"type": "dynamic", "factor": 4.0})


def suppressed_tokens(folder):
    folder.update("generation_config.json", suppress_tokens=[193, 5000])


def bad_words_but_for_an_end_token(folder):
    folder.update("generation_config.json", bad_words_ids=[[193], [89]], eos_token_id=89)


def a_penalty_in_the_only_config(folder):
    folder.remove("generation_config.json")
    folder.update("config.json", repetition_penalty=3.0, max_new_tokens=COUNT)


def a_penalty_in_the_wrong_config(folder):
    folder.update("config.json", repetition_penalty=3.0)


@each(
    a_head_of_its_own,
    only_the_head,
    saved_without_the_head_class,
    saved_inside_a_wrapper,
    in_f64,
    a_new_file_beside_old_shards,
    a_new_file_beside_an_old_index,
    an_index_that_omits_a_head,
    weights_that_the_config_names,
    pythons_own_floats,
    other_names_for_the_same_maths,
    a_window_that_hides_nothing,
    linear_rope,
    dynamic_rope,
    suppressed_tokens,
    bad_words_but_for_an_end_token,
    a_penalty_in_the_only_config,
    a_penalty_in_the_wrong_config,
)
def test_the_reply_is_that_of_transformers(change, tmp_path):
    folder = Folder("qwen3", tmp_path)
    folder.update("generation_config.json", max_new_tokens=COUNT)
    change(folder)
    actual = folder.generate(PROMPT)

    prompt = torch.tensor([actual["prompt_ids"]])
    expected = folder.model().generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        output_logits=True,
        return_dict_in_generate=True,
    )
    ids = expected.sequences[0, prompt.numel() :]
    assert actual["ids"] == ids.tolist()
    logprobs = torch.cat(expected.logits).log_softmax(-1)[range(len(ids)), ids]
    assert actual["logprobs"] == pytest.approx(logprobs.tolist(), abs=2e-4)


TEXT = "Hi <|turn|> <|other|>, <|end|> <think> cafe\u0301 <pad>! 1234"
TEMPLATE = "{{ bos_token }}<|turn|>{{ messages[0].content }}{{ eos_token }}{{ turn_token }}"


def described(content, **flags):
    plain = dict.fromkeys(["lstrip", "rstrip", "single_word", "normalized"], False)
    return {"content": content, "special": True} | plain | flags


def saved_after_training(folder):
    tokenizer = AutoTokenizer.from_pretrained(folder.path)
    tokenizer.add_special_tokens({"pad_token": "<pad>", "extra_special_tokens": ["<|turn|>"]})
    tokenizer(TEXT, truncation=True, padding="max_length", max_length=8)
    tokenizer.save_pretrained(folder.path)
    tokenizer.backend_tokenizer.save(str(folder.path / "tokenizer.json"))
    assert folder.read("tokenizer.json")["truncation"]["max_length"] == 8


def tokens_only_in_the_config(folder):
    tokens = {
        "1000": described("<|other|>", lstrip=True),
        "261": described("<|turn|>"),
        "258": described("<|end|>", rstrip=True),
    }
    folder.update("tokenizer_config.json", added_tokens_decoder=tokens)


def tokens_that_are_only_named(folder):
    names = {"pad_token": "!", "eos_token": {"__type": "AddedToken"} | described("<|other|>")}
    folder.update("tokenizer_config.json", additional_special_tokens=["<pad>"], **names)


def tokens_with_names_of_their_own(folder):
    folder.update("tokenizer_config.json", extra_special_tokens={"turn_token": "<|turn|>"})


def the_older_files(folder):
    folder.write("tokenizer_config.json", {"chat_template": TEMPLATE, "eos_token": "<|role|>"})
    names = {"bos_token": "<|begin|>", "eos_token": described("<|end|>")}
    folder.write("special_tokens_map.json", names | {"additional_special_tokens": ["<pad>"]})
    folder.write("added_tokens.json", {"<|other|>": 262, "<|turn|>": 261})


def the_older_files_overruled(folder):
    the_older_files(folder)
    folder.update("tokenizer_config.json", added_tokens_decoder={})


def switches_that_the_post_processor_overrules(folder):
    switches = {"add_bos_token": False, "add_eos_token": True}
    folder.update("tokenizer_config.json", eos_token="<|end|>", **switches)


def special_tokens_as_text(folder):
    folder.update("tokenizer_config.json", split_special_tokens=True)


def named_templates(folder):
    folder.update("tokenizer_config.json", chat_template={"rag": "x", "default": TEMPLATE})


def named_templates_in_files(folder):
    named_templates(folder)
    AutoTokenizer.from_pretrained(folder.path).save_pretrained(folder.path)


def qwens_vocabulary_and_merges(folder, tokenizer_class="Qwen2Tokenizer"):
    vocabulary = folder.read("tokenizer.json")["model"]["vocab"]
    folder.remove("tokenizer.json")
    folder.write("vocab.json", vocabulary | {"Hi": 256, "12": 257, "Ġc": 258})
    (folder.path / "merges.txt").write_text("#version: 0.2\nH i\n1 2\nĠ c\n", encoding="utf-8")
    names = dict.fromkeys(["bos_token", "eos_token", "unk_token", "pad_token"], "<|end|>")
    tokens = {"259": described("<|end|>"), "260": described("<|turn|>")}
    folder.update(
        "tokenizer_config.json",
        tokenizer_class=tokenizer_class,
        added_tokens_decoder=tokens,
        **names,
    )


def gpt2s_vocabulary_and_merges(folder):
    qwens_vocabulary_and_merges(folder, "GPT2Tokenizer")


def switches_with_no_post_processor(folder):
    gpt2s_vocabulary_and_merges(folder)
    folder.update("tokenizer_config.json", add_bos_token=True, add_eos_token=True, eos_token="!")


@each(
    saved_after_training,
    tokens_only_in_the_config,
    tokens_that_are_only_named,
    tokens_with_names_of_their_own,
    the_older_files,
    the_older_files_overruled,
    switches_that_the_post_processor_overrules,
    special_tokens_as_text,
    named_templates,
    named_templates_in_files,
    qwens_vocabulary_and_merges,
    gpt2s_vocabulary_and_merges,
    switches_with_no_post_processor,
)
def test_the_prompt_is_that_of_transformers(change, tmp_path):
    # For a Qwen, AutoTokenizer would replace the tiny tokenizer's steps with Qwen's.
    folder = Folder("llama3", tmp_path)
    folder.update("tokenizer_config.json", chat_template=TEMPLATE)
    change(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder.path)
    messages = [{"role": "user", "content": TEXT}]
    chat = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert folder.generate("--max-tokens=1", TEXT)["prompt_ids"] == chat
    assert folder.generate("--max-tokens=1", "--raw", TEXT)["prompt_ids"] == tokenizer.encode(TEXT)
    assert folder.flashmoon("tokenize", TEXT) == tokenizer.encode(TEXT, add_special_tokens=False)
