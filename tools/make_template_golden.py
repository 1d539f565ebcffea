"""Records what transformers renders from chat templates, in tests/template.

The real templates are read from the folder that fetch_test_data.py fills, and are not recorded.
golden.json has whole texts. llama_cpp.json has checksums, since its texts quote llama.cpp's files.
"""

from __future__ import annotations

import argparse
import json
import zlib
from datetime import datetime
from pathlib import Path
from typing import Any
from unittest import mock

from jinja2 import TemplateError
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer, PreTrainedTokenizerFast

TESTS = Path(__file__).resolve().parent.parent / "tests" / "template"
MODELS = ("qwen3", "qwen2.5", "llama3", "smollm2", "gemma3", "mistral-nemo")
NOW = datetime(2025, 3, 7, 15, 4, 9)
SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "image_token": "<image>"}

CONVERSATIONS = {
    "greeting": [("user", "Hi")],
    "turns": [
        ("system", " Be brief.\n"),
        ("user", "\u3000Grüße, 世界 \U0001f999\u00a0"),
        ("assistant", "<think>\nGerman.\n</think>\n\nHallo!"),
        ("user", "{{ 7 * 7 }} {% if %}\r\n"),
    ],
    "unfinished": [("user", ""), ("assistant", "<think>\n\nhm\n</think>\nSo")],
    "tools": [
        ("user", "Weather?"),
        ("assistant", "<think>ask</think>Wait."),
        ("tool", '{"sky": "é\\\t\x01"}'),
        ("tool", "12"),
        ("user", "<tool_response>dry</tool_response>"),
        ("system", "Sum up."),
    ],
    "instructed": [("system", "Réponds en français."), ("user", "Café ou THÉ ? /think")],
    "dialogue": [
        ("user", "ΟΔΟΣ, Straße, İstanbul"),
        ("assistant", "Three places."),
        ("user", ' <b>1 & 2</b>\n\n"%s" {0}\n'),
        ("assistant", "三。"),
        ("user", "0.25"),
    ],
    "answered": [("system", ""), ("user", "Hi"), ("assistant", " Hello!\n")],
}

# Each is rendered with the conversation "turns".
TEMPLATES = {
    "variables": "{{ bos_token }}{{ eos_token }}{{ image_token }}[{{ pad_token }}]{{ tools }}"
    "{{ documents }}{{ add_generation_prompt }}{{ enable_thinking is defined }}",
    "trim and lstrip": "  {% if 1 %}\n\n a\n\t {% endif %} \n b {% if 1 %}\n  {{ 1 }}\n{% endif %}",
    "wide indent": "a\n\u3000\x0c{% if 1 %}b{% endif %}{{ 1 }}  {% if 1 %}c{% endif %}",
    "minus": "a \n\u00a0{{- 1 -}} \n b {%- if 1 -%}\n\n c \n{%- endif %}\n\nd",
    "plus": "  {%+ if 1 +%}\n a {{+ 1 }}\n  {%+ endif +%}\nb",
    "comments": "  {# a\n{{ #}\nb {#- c -#} d\n  {#+ e +#}\nf{##}{#-#} g",
    "line breaks": "a\r\nb\rc{{ 'd\r\ne' }}{% if 1 %}\r\nf{% endif %}\r\n\r\n\r\n",
    "braces in text": "{ a } }} %} #} {{ '}}' }}{{ {'a': {'b': 1}}.a.b }}{",
    "escapes": r"""{{ 'a\n\t\r\\\'\"\a\b\f\v\x41\xe9\u4e16\U0001F999\d' "'" 'é' }}""",
    "continued string": "{{ 'a\\\nb' }}",
    "constants": "{{ true }}{{ True }}{{ false }}{{ False }}{{ none }}{{ None }}{{ 120 }}",
    "arithmetic": "{{ 1 + 2 * 3 - 4 - -1 }} {{ (1 + 2) * +3 }} {{ true + 1 }} {{ 'ab' * 2 }}"
    "{% for a in [7, -7, 6] %}{% for b in [2, -2] %} {{ a // b }},{{ a % b }}"
    "{% endfor %}{% endfor %}",
    "precedence": "{{ 1 ~ 2 * 3 ~ none ~ x }} {{ 'a' + ' b '|trim + 'c' }} {{ -1|string }} "
    "{{ not 1 == 2 }} {{ not x is defined }} {{ 1 or 0 and 0 }} {{ 1 + 2 is even }}",
    "comparisons": "{% for a, b in [(1, 2), (2, 2), (3, 2), ('é', 'z'), ('a', 'ab')] %}"
    "{{ [a < b, a <= b, a > b, a >= b, a == b, a != b]|tojson }}{% endfor %}",
    "equality": "{{ [1 == true, '1' == 1, [1, [2]] == [1, [2]], [1] == (1,), x == y, x == none, "
    "{'a': 1, 'b': 2} == {'b': 2, 'a': 1}, {'a': 1} == {'b': 1}, [1] == [1, 2]]|tojson }}",
    "membership": "{{ ['b' in 'abc', '' in '', 2 in [1, 2], 3 not in (1, 2), 'a' in x, "
    "'role' in messages[0], 'system' in messages[0]]|tojson }}",
    "logic": "{{ '' or 'a' }}{{ 'b' and 'c' }}{{ 0 and x.y }}{{ 1 or x.y }}"
    "{% for v in [x, none, 0, 2, '', ' ', [], [0], {}, {0: 0}, ()] %}{{ not v }}{% endfor %}",
    "choice": "{{ 1 if x else 2 if y else 3 }}[{{ 4 if x }}]{{ ('a' if 1 else x.y) + 'b' }}",
    "branches": "{% for n in range(4) %}{% if n == 0 %}a{% elif n == 1 %}b{% elif n == 2 %}c"
    "{% else %}d{% endif %}{% endfor %}",
    "look-ups": "{{ messages[0].role }}{{ messages[-1]['content'] }}[{{ messages[4] }}"
    "{{ messages[-5] }}{{ messages[0].name }}{{ none.a }}{{ 'a'.b }}{{ 'é世'[2] }}]"
    "{{ 'é世a'[1] }}{{ 'é世a'[-3] }}{{ {1: 'a', 1: 'b'}[1] }}{{ ''.__class__ }}",
    "slices": "{% for s in ['aé世\U0001f999b', [0, 1, 2, 3, 4]] %}{{ [s[1:], s[:-1], s[1:3], "
    "s[3:1], s[-9:9], s[:], s[::2], s[::-1], s[3:0:-2], s[9:-9:-1], s[:0][::-1]]|tojson }}"
    "{% endfor %}",
    "loop variable": "{% for c in 'aé世' %}{{ c }} {{ loop.index }}{{ loop.index0 }}"
    "{{ loop.revindex }}{{ loop.revindex0 }}{{ loop.length }}{{ loop.first }}{{ loop.last }}"
    "{{ loop.previtem }}|{{ loop.nextitem }};{% endfor %}{% for a in x %}b{% endfor %}",
    "loop filter": "{% for m in messages if m.role == 'user' %}{{ loop.index }}{{ loop.last }}"
    "{% endfor %}",
    "loop controls": "{% for a in range(3) %}{% for b in range(9) %}{% if b == a %}{% continue %}"
    "{% elif b > 2 %}{% break %}{% endif %}{{ b }}{% endfor %}/{{ loop.index }} {% endfor %}",
    "scopes": "{% set a = 1 %}{% if 1 %}{% set b = 2 %}{% endif %}{% for n in [5, 6] %}{{ a }}"
    "{{ c }}{% set a = a + n %}{% set c = 3 %}{{ a }}{% endfor %}{{ a }}{{ b }}{{ c }}{{ n }}"
    "{% set messages = messages[1:] %}{{ messages|length }}{% set p, q = 'xy' %}{{ q }}{{ p }}",
    "namespace": "{% set ns = namespace(n=0, all=[]) %}{% for m in messages %}"
    "{% set ns.n = ns.n + 1 %}{% set ns.all = ns.all + [m.role] %}{% set ns.new = m.role %}"
    "{% endfor %}{{ ns.n }}{{ ns.all|join(',') }}{{ ns.new }}{{ ns.none_such is defined }}",
    "captures": "{% set a %}\n b{% set c = 1 %}{{ c }}{% endset %}[{{ a }}{{ c }}]"
    "{% for n in [1] %}{% generation %}d{{ n }}{% endgeneration %}{% endfor %}",
    "macros": "{% macro m(a, b=a ~ '!', c=0) %}{{ a }}{{ b }}{{ c }}{{ g }}{{ n }}{% endmacro %}"
    "{% macro down(n) %}{{ n }}{{ down(n - 1) if n }}{% endmacro %}{% set g = 'G' %}"
    "{% for n in [9] %}{{ m(1) }} {{ m(1, c=3) + '.' }} {{ m() }}{% endfor %} {{ down(3) }}",
    "strip": "[{{ messages[1].content|trim }}][{{ '\x1c\x85 a\u200b '.strip() }}]"
    "[{{ ' a '.lstrip() }}][{{ ' a '.rstrip() }}][{{ 'éèaé'.strip('é') }}][{{ x|trim }}]"
    "[{{ 'abcba'|trim('ab') }}][{{ ' a '.strip('') }}]",
    "split": "{{ ['a,,b,'.split(','), 'a--b--c'.split('--', 1), ''.split(','), ''.split(), "
    "' a\u2003 é\\n'.split(), ' a b  c '.split(maxsplit=1), 'a b'.split(' ', 0)]|tojson }}",
    "affixes": "{{ ['éa'.startswith('é'), 'éa'.endswith('é'), 'ab'.endswith(('x', 'b'))]|tojson }}",
    "replace": "{{ 'aaa'.replace('aa', 'b') }} {{ 'a.b.c'|replace('.', '', 1) }}",
    "case": "{{ 'aB z@['|upper }}{{ 'AB Z`{'.lower() }}{{ 'aB CD'|capitalize }}{{ 'uSER'|title }}",
    "dicts": "{% set d = {'b': 1, 'a': none,} %}{% for k, v in d.items() %}{{ k }}{{ v }}"
    "{% endfor %}{{ d|join }}{{ d.keys()|join }}{{ d.values()|join }}{{ d|items|list|tojson }}"
    "{{ d.get('b') }}{{ d.get('c') }}{{ d.get('c', 2) }}{{ d.get('a', 2) }}",
    "sequences": "{{ 'é世'|length }}{{ x|length }}{{ messages[0]|count }}{{ 'é世'|first }}"
    "{{ [1, 2]|last }}{{ []|first }}{{ 'é世'|reverse }}{{ [1, 2]|reverse|join('-') }}"
    "{{ '+'.join(['a', 'b']) }}{{ range(1, 3)|join }}{{ range(5, -1, -2)|join }}",
    "default": "{{ x|default('a') }}{{ none|d('b') }}{{ ''|default('c', true) }}{{ x|default }}",
    "select": "{{ messages|selectattr('role', 'equalto', 'user')|list|length }}"
    "{{ messages|rejectattr('role', 'in', ['user'])|map(attribute='role')|join }}"
    "{{ messages|selectattr('name')|list|length }}{{ [0, 1, 2]|select|join }}"
    "{{ [1, 2, 3]|reject('odd')|join }}{{ [1, 2]|select('!=', 1)|first }}",
    "tests": "{% for v in [x, none, true, false, 1, 'a', [], {}] %}{{ [v is defined, "
    "v is undefined, v is none, v is boolean, v is integer, v is number, v is not string, "
    "v is mapping, v is sequence, v is iterable, v is true, v is false, v is eq 1, "
    "v is ne('a'), v is in [none]]|join|replace('True', '1')|replace('False', '0') }} "
    "{% endfor %}",
    "tojson": "{{ messages|tojson }}{% set v = {'<é>': [1, none, {}, []], 2: '\x7f\U0001f999'} %}"
    "{{ v|tojson(indent=2) }}{{ v|tojson(indent=0) }}{{ v|tojson(ensure_ascii=true) }}",
    "printed containers": "{{ messages }}{{ [(1,), (), (none, 0.5), {1: true}, x]|string }}"
    r"""{{ ["'", '"', '\'"\\', '\t\x7f\xad\u200b\U000e0001'] ~ '' }}{{ {'a': '<'}|tojson|safe }}""",
    "time": "{{ strftime_now is defined }} "
    "{{ strftime_now('%a %A %b %B %d %-d %F %H %I %j %m %M %p %S %T %y %Y年 100%%') }}",
    "unreached": "{% if tools %}{{ tools|wordwrap }}{{ 'a'.center(3) }}{% endif %}ok",
    "select from nothing": "{{ tools|selectattr('type', 'equalto', 'x')|list|length }}"
    "{{ 0|reject|list|length }}{{ tools|map(attribute='a')|join }}{{ x|map('upper')|join }}",
    "select with operands": "{{ range(9)|select('divisibleby', 3)|select('gt', 0)|join }}"
    "{{ [{'a': [{'b2': 1}]}, {'a': [{}]}]|selectattr('a.0.b2')|list|tojson }}",
    "map": "{{ ['a-b', 'é']|map('upper')|map('replace', '-', 1)|join }}"
    "{{ messages|map(attribute='name', default='?')|join }}{{ ['ab']|map(attribute=1)|first }}",
    "views and iterators": "{% set k = {'a': 1}.keys() %}{{ k|length }}{{ 'a' in k }}{{ k|join }}"
    "{{ not {}.items() }}{{ not []|select }}{{ k is sequence }}{{ ([1, 2]|select|reverse)[0] }}",
    "lower and upper": "{{ 'tea' in ('Café TEA' | lower) }}{% for s in ['Straße ﬁn ǰ ᾳ ᾈ ẞ', "
    "'İı ǅ Я 世 \U00010400', 'ΟΔΟΣ Σ ΔΣ. ΔΣ.Δ Δ\u0301Σ ΣΔ'] %} {{ s|lower }} {{ s.upper() }}"
    "{% endfor %}",
    "title and capitalize": "{% for s in ['', 'éCOLE d\\'été (x-y) a1b_c', 'ßa ﬁN', 'ΑΣ', "
    "'ქართული', 'İZ'] %}{{ [s|title, s.title(), s|capitalize]|join('/') }} {% endfor %}",
    "kinds of text": "{% for s in ['', 'a1', 'AB', '12', ' \\n', 'é!', 'É é'] %}{{ [s.isalnum(), "
    "s.isalpha(), s.isdigit(), s.isspace(), s.islower(), s is upper]|map('int')|join }} "
    "{% endfor %}",
    "searching strings": "{% set s = 'é.世.a' %}{{ [s.find('.'), s.rfind('.'), s.find('x'), "
    "s.index('a'), s.rindex('世'), s.count('.'), s.rsplit('.', 1), 'aaa'.rsplit('aa'), "
    "s.partition('.'), s.rpartition('.'), s.partition('x'), s.rpartition('x'), "
    "s.removeprefix('é'), s.removesuffix('.a'), s.removesuffix('é'), ' a b'.rsplit()]|tojson }}",
    "lines": "{% set s = 'a\\r\\n\\nb\u2028c\\x0cé\\n' %}{{ [s.splitlines(), s.splitlines(true), "
    "''.splitlines(), s|indent, s|indent(1, true), s|indent('>', blank=true), ''|indent]|tojson }}",
    "format": "{{ 'a{}c'.format('b') }} {{ '{1}{0}{{{n}}}{0:}'.format(none, 0.5, n='é') }} "
    "{{ '{:03d} {:4d} {:.2f} {:07.1f} {:f}'.format(-5, 12, 0.125, -2.25, 1) }} {{ '-7'.zfill(4) }}",
    "percent": "{{ '%s%%' % 5 }} {{ '%s %02d %.1f' % ('é', 3.9, 0.25) }} "
    "{{ '%d-%s'|format(1, x) }}",
    "floats": "{{ [0.25, 2.0, -0.0, 0.1 + 0.2, 1e15, 1e16, 1.5E+300, 0.0001, 1.25e-5, 5e-324, "
    "1_0.5, 1 / 3, 123456789.125, 1_000, 2 ** -24]|join(' ') }}{{ [0.5, 1e22]|tojson }}",
    "float arithmetic": "{% for a in [7.5, -7.5, 6, 1] %}{% for b in [2, -2.0, 0.1] %}"
    "{{ [a + b, a - b, a * b, a / b, a // b, a % b]|join(',') }} {% endfor %}{% endfor %}"
    "{{ [2 ** 10, 2 ** -1, -2 ** 2, 2 ** 3 ** 2, 9 ** 0.5, 2 * 3 ** 2]|tojson }}",
    "floats as values": "{{ [1.0 == 1, 0.5 < 1, not 0.0, 1.0 is float, 1 is float, 1.0 is number, "
    "1.0 is integer, 2.0 is even, 2.0 in [2], {1: 'a'}[1.0], [1][0.0] is defined]|tojson }}",
    "int and float": "{% for v in [7, -2.9, true, none, [], '', 'a', ' 12 ', '-3.7', '+1_0', "
    "'1e3', '.5', '5.', '1__0', '_1', '1e', '1,5', 'café'] %}{{ v|int }},{{ v|float }} {% endfor %}"
    "{{ 'a'|int(4) }}{{ 'a'|float(default=none) }}{{ 'nan'|int }}",
    "round and abs": "{{ [2.5|round, 3.5|round, 2.675|round(2), 7|round, -0.4|round, "
    "1.21|round(1, 'ceil'), -1.21|round(1, 'floor'), -0.4|round(method='ceil'), -3|abs, "
    "-0.5|abs]|tojson }}",
    "chained comparisons": "{{ [1 < 2 < 3, 1 < 3 < 2, 2 < 1 < x.y, 1 == 1 != 2, 1 in [1] == true, "
    "[1, 2] < [1, 3], (1,) < (1, 0), [2] <= [1, 9], 2 is lt 3, 2 is ge 3]|tojson }}",
    "repetition": "{{ [2 * 'ab', [1, 2] * 2, 2 * (0,), [1] * -1, 'a' * true]|tojson }}",
    "dictsort": "{% set d = {'b': 1, 'É': 0, 'C': 1, 'é': 3, 'a': 2} %}{{ [d|dictsort, "
    "d|dictsort(true), d|dictsort(by='value', reverse=true)]|tojson }}",
    "sort": "{{ [['b', 'A', 'a', 'B']|sort, ['b', 'A', 'a']|sort(true), [2, 0.5, true]|sort, "
    "['b', 'C']|sort(case_sensitive=true), messages|sort(attribute='role'), "
    "[{}, {}]|sort(attribute='a')]|tojson }}",
    "aggregates": "{{ [['b', 'A', 'a']|min, ['b', 'B', 'a']|max, []|max is defined, [1, 0.5]|sum, "
    "[[1], [2]]|sum(start=[]), [{'n': 2}]|sum('n', 1), ['a', 'b', 'A']|unique|list, "
    "messages|unique(attribute='role')|join(',', 'role'), messages|max(attribute='role'), "
    "[1, 2, 1].count(1), (1, 2).index(2)]|tojson }}",
    "identity": "{{ [true is sameas true, 1 is sameas true, none is sameas none, "
    "range is callable, 'a' is callable]|tojson }}",
    "dict and namespace": "{{ dict(z=1, a=2)|tojson }}{{ dict({'b': 1, 'c': 2}, b=3)|tojson }}"
    "{{ namespace({'a': 1}, b=2).a }}",
    "JSON styles": "{% set v = {'b': [1, 2], 'B': {'z': 0, 'a': 1}} %}"
    "{{ v|tojson(separators=(',', ':'), sort_keys=true) }}{{ v|tojson(false, 1, [';', '=']) }}",
    "loop else": "{% for a in [] %}1{% else %}2{% set b = 1 %}{% endfor %}{{ b }}"
    "{% for a in [1] if 0 %}{% else %}3{% endfor %}{% for a in [1] %}4{% else %}5{% endfor %}"
    "{% for a in [1] %}{% break %}{% else %}6{% endfor %}"
    "{% for a in 'abc' %}{{ loop.cycle('x', 'y') }}{% endfor %}",
    "filtered blocks": "{% filter trim|replace('A', 'b')|upper %} aA {% endfilter %}"
    "{% set n | length %}abc{% endset %}{{ n + 1 }}",
    "tuples and indices": "{% set a, b = 1, 2 %}{% set t = b, %}{{ t|tojson }}{{ [[0, a]].0.1 }}"
    "{% for (k, (p, q)) in [(1, 'xy')] %}{{ q }}{{ k }}{% endfor %}",
    "order of unlike values": "{{ [1, 'a']|sort }}",
    "int of undefined": "{{ x|int }}",
    "negative string": "{{ -'a' }}",
    "float division by zero": "{{ 1 / 0.0 }}",
    "missing format argument": "{{ '{}{}'.format(1) }}",
    "spare format argument": "{{ '%s' % (1, 2) }}",
    "break after a loop": "{% for a in [] %}{% else %}{% break %}{% endfor %}",
    "raise_exception": "{{ raise_exception('no') }}",
    "attribute of undefined": "{{ x.y }}",
    "undefined in a sum": "{{ 'a' + x }}",
    "string plus integer": "{{ 'a' + 1 }}",
    "loop over none": "{% for t in tools %}{% endfor %}",
    "division by zero": "{{ messages|length % 0 }}",
    "wrong unpacking": "{% for a, b in [[1]] %}{% endfor %}",
    "attribute of a dict set": "{% set d = {} %}{% set d.a = 1 %}",
    "undefined as JSON": "{{ x|tojson }}",
    "break outside a loop": "{% break %}",
}


def render(tokenizer: Any, conversation: str, **options: Any) -> str:
    messages = [{"role": role, "content": text} for role, text in CONVERSATIONS[conversation]]
    with mock.patch("transformers.utils.chat_template_utils.datetime") as clock:
        clock.now.return_value = NOW
        return str(tokenizer.apply_chat_template(messages, tokenize=False, **options))


def construct_cases(tokenizer: Any) -> list[dict[str, Any]]:
    """`text` is None where transformers raises."""
    cases = []
    for name, template in TEMPLATES.items():
        try:
            text = render(tokenizer, "turns", chat_template=template, add_generation_prompt=True)
        except Exception as error:
            print(f"'{name}' raises {error!r}")
            text = None
        cases.append({"name": name, "template": template, "text": text})
    return cases


def model_cases(folder: Path) -> list[dict[str, Any]]:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    settings: list[tuple[str, dict[str, bool]]] = [
        (conversation, {"add_generation_prompt": conversation != "unfinished"})
        for conversation in CONVERSATIONS
    ]
    settings += [
        ("greeting", {"add_generation_prompt": True, "enable_thinking": thinking})
        for thinking in (False, True)
    ]

    def text(name: str, options: dict[str, bool]) -> str | None:
        try:
            return render(tokenizer, name, **options)
        except TemplateError:  # Gemma's and Mistral's turns must alternate.
            return None

    return [{"conversation": name, **each, "text": text(name, each)} for name, each in settings]


def checksums(tokenizer: Any, template: Path, settings: list[dict[str, Any]]) -> str:
    """The CRC-32 of each rendering, or a dash where transformers raises."""
    source = template.read_text(encoding="utf-8")
    words = []
    for setting in settings:
        try:
            text = render(tokenizer, chat_template=source, **setting)
        except Exception:
            words.append("-")
        else:
            words.append(str(zlib.crc32(text.encode())))
    return " ".join(words)


def llama_cpp_cases(tokenizer: Any, folder: Path) -> dict[str, Any]:
    settings: list[dict[str, Any]] = [
        {"conversation": name, "add_generation_prompt": prompt}
        for name in CONVERSATIONS
        for prompt in (True, False)
    ]
    settings += [
        {"conversation": name, "add_generation_prompt": True, "enable_thinking": thinking}
        for name in ("greeting", "turns")
        for thinking in (False, True)
    ]
    paths = sorted(folder.glob("*.jinja"))
    templates = {path.name: checksums(tokenizer, path, settings) for path in paths}
    return {"settings": settings, "templates": templates}


def write(name: str, contents: dict[str, Any]) -> None:
    (TESTS / name).write_bytes(json.dumps(contents, indent=1).encode() + b"\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that fetch_test_data.py fills")
    data = parser.parse_args().data
    plain = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()), **SPECIAL_TOKENS)
    golden = {
        "now": NOW.isoformat(),
        "config": SPECIAL_TOKENS,
        "conversations": CONVERSATIONS,
        "constructs": construct_cases(plain),
        "models": {model: model_cases(data / model) for model in MODELS},
    }
    write("golden.json", golden)
    write("llama_cpp.json", llama_cpp_cases(plain, data / "llama.cpp" / "templates"))


if __name__ == "__main__":
    main()
