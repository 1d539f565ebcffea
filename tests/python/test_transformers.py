"""Models give the same outputs through flashmoon as through their own attention."""

import pytest
import torch
import transformers
from torch.testing import assert_close
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

import flashmoon

TEXTS = ["The moon pulls on the sea, and twice a day the harbour fills and empties.", "Low tide"]


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


def load(kind, folder, **padding):
    tokenizer = AutoTokenizer.from_pretrained(folder, **padding)
    model = kind.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")
    return model, tokenizer(TEXTS, padding=True, return_tensors="pt")


@pytest.fixture(scope="module")
def decoder(model_folder):
    return load(AutoModelForCausalLM, model_folder("smollm2"), padding_side="left")


@pytest.fixture(scope="module")
def encoder(model_folder):
    return load(AutoModel, model_folder("minilm"))


def compare(model, run, device="cpu"):
    """The error of `run()`, as a share of its largest output."""
    model.set_attn_implementation("eager")
    expected = run()
    model.set_attn_implementation(flashmoon.transformers.register(device))
    error = (run() - expected).abs().max() / expected.abs().max()
    print(f"{type(model).__name__} on {device}: {error:.1e} of the largest output")
    assert 0 < error < 1e-4, "no error at all would mean that flashmoon was not used"


def test_a_real_encoder_with_a_padded_batch(encoder, device):
    model, batch = encoder
    assert not batch.attention_mask.all()
    compare(model, lambda: model(**batch).last_hidden_state, device)


def test_precision_reaches_the_kernel(encoder):
    model, batch = encoder
    model.set_attn_implementation(flashmoon.transformers.register(precision="half"))
    with pytest.raises(ValueError, match="precision is 'half'"):
        model(**batch)


def test_a_real_decoder_with_a_padded_batch(decoder, device):
    model, batch = decoder
    compare(model, lambda: model(**batch).logits[batch.attention_mask.bool()], device)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_a_real_decoder_generates(decoder, cache):
    model, batch = decoder
    options = {"output_logits": True, "return_dict_in_generate": True, "max_new_tokens": 3}

    def generate():
        reply = model.generate(batch.input_ids[:1], cache_implementation=cache, **options)
        return torch.stack(reply.logits)

    compare(model, generate)


@pytest.mark.parametrize("use_cache", [False, True])
def test_a_packed_batch_keeps_its_sequences_apart(decoder, use_cache):
    """Without a cache, transformers also finds the boundaries itself, and makes a mask of them."""
    model, batch = decoder
    sequences = [
        ids[mask.bool()] for ids, mask in zip(batch.input_ids, batch.attention_mask, strict=True)
    ]
    model.set_attn_implementation("eager")
    expected = torch.cat([model(ids[None]).logits for ids in sequences], 1)
    collate = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=True)
    packed = collate([{"input_ids": ids.tolist()} for ids in sequences])
    del packed["labels"]
    model.set_attn_implementation(flashmoon.transformers.register())
    assert_close(model(**packed, use_cache=use_cache).logits, expected, atol=1e-3, rtol=0)


def tiny(name, attention="eager", **options):
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}
    config = transformers.AutoConfig.for_model(name, **sizes, **options)
    return AutoModel.from_config(config, attn_implementation=attention).eval()


IDS = torch.arange(24).reshape(2, 12)
PADDING = torch.arange(12) < torch.tensor([[12], [7]])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gemma2", {"attn_logit_softcapping": 1.0}),
        ("gpt_oss", {"num_local_experts": 2, "num_experts_per_tok": 2}),
    ],
)
def test_soft_capping_and_sinks_in_a_sliding_window(name, options):
    sizes = {"num_key_value_heads": 2, "intermediate_size": 32, "head_dim": 8, "sliding_window": 4}
    model = tiny(name, initializer_range=0.3, **sizes, **options)
    model._supports_sdpa = True  # They say no because PyTorch's attention lacks these options.
    compare(model, lambda: model(IDS).last_hidden_state)


@pytest.mark.parametrize("route", ["loading", "setting"])
@pytest.mark.parametrize(
    ("name", "options", "inputs"),
    [
        # Position biases, cross-attention, and a config for each half.
        ("t5", {"d_ff": 32, "d_kv": 8, "num_decoder_layers": 2}, {"decoder_input_ids": IDS[:, :5]}),
        ("falcon", {}, {}),
        ("falcon", {"alibi": True}, {}),
    ],
)
def test_both_routes_reach_every_layer(name, options, inputs, route):
    ours = flashmoon.transformers.register()
    model = tiny(name, ours if route == "loading" else "eager", **options)
    if route == "setting":
        model.set_attn_implementation(ours)
    out, expected = (
        each(IDS, attention_mask=PADDING, **inputs).last_hidden_state
        for each in (model, tiny(name, **options))
    )
    assert_close(out, expected)
    assert not out.equal(expected)


@pytest.mark.filterwarnings("ignore")
def test_a_model_compiles_as_one_graph():
    model = tiny("llama", flashmoon.transformers.register(), intermediate_size=32)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    outs = [each(IDS, PADDING, use_cache=False).last_hidden_state for each in (compiled, model)]
    assert_close(*outs)


def test_the_result_has_the_dtype_of_the_values():
    attend = transformers.AttentionInterface()[flashmoon.transformers.register()]
    q = torch.randn(1, 2, 3, 8)
    assert attend(torch.nn.Identity(), q, q, q.bfloat16(), None)[0].dtype == torch.bfloat16


def test_a_model_with_its_own_attention_code_is_refused():
    config = transformers.BloomConfig(vocab_size=50, hidden_size=32, n_layer=1)
    with pytest.raises(ValueError, match="does not support"):
        AutoModel.from_config(config, attn_implementation=flashmoon.transformers.register())


def test_a_model_with_a_class_for_each_attention_cannot_be_loaded():
    with pytest.raises(KeyError, match="moon_sdpa_cpu"):
        tiny("data2vec-vision", flashmoon.transformers.register())


def test_sparse_attention_is_refused():
    model = tiny("bert", intermediate_size=32)
    model.set_attn_implementation(flashmoon.transformers.register())
    with pytest.raises(ValueError, match="cannot follow this model's `indices`"):
        model(IDS, indices=IDS)


@pytest.mark.filterwarnings("ignore:`gradient_checkpointing_enable` is deprecated")
@pytest.mark.parametrize("name", ["llama", "gemma2", "gpt_oss"])
@pytest.mark.parametrize("checkpointing", [False, True])
def test_a_padded_batch_trains_with_the_gradients_of_eager_attention(name, checkpointing):
    sizes = {"num_key_value_heads": 2, "intermediate_size": 32, "head_dim": 8, "sliding_window": 4}
    options = {"num_local_experts": 4, "attn_logit_softcapping": 1.0, "initializer_range": 0.3}
    model = tiny(name, **sizes, **options).train()
    model._supports_sdpa = True
    if checkpointing:
        model.gradient_checkpointing_enable()

    @torch.enable_grad()
    def gradients():
        model.zero_grad()
        states = model(IDS, attention_mask=PADDING, use_cache=False).last_hidden_state
        states[PADDING].sin().sum().backward()
        return torch.cat([each.grad.flatten() for each in model.parameters()])

    compare(model, gradients)


def test_dropout_is_applied_in_training_and_follows_the_seed():
    model = tiny("bert", intermediate_size=32, hidden_dropout_prob=0.0)
    model.set_attn_implementation(flashmoon.transformers.register())

    def states(seed):
        torch.manual_seed(seed)
        return model(IDS).last_hidden_state

    assert states(1).equal(states(2))
    model.train()
    assert states(1).equal(states(1))
    assert not states(1).equal(states(2))
