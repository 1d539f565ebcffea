// How the chat page shows a reply's text. Most replies come from storage, and so need no model.
import assert from 'node:assert/strict';
import { describe, it } from 'node:test';
import { IN_CHROMIUM } from './support/browser.js';
import { scriptedQwen3 } from './support/checkpoints.js';
import { storedReplies, useBrowser } from './support/page.js';

const { raw } = String;

const HTML_REPLY = `

<script>document.title = 'ran'</script>

<img src="/beacon" onerror="document.title = 'ran'"> <code><svg/onload="document.title = 'ran'">

<form action="/beacon"><input name="password"></form><style>body { display: none }</style>

<iframe src="/beacon"></iframe><meta http-equiv="refresh" content="0;url=/beacon">

**Bold**, ![a picture](https://example.com/beacon), [a trap](javascript:alert(1)) and <span class="formula">x</span>.

- [x] A task with [a link](https://example.com/)

`;

const NOT_MARKUP = [
  'Edit __init__.py, then test __name__ == "__main__" and self.__dict__',
  'Neither _WIN32_ nor _private_() nor snake_case_name',
  raw`Delete C:\Users\*.txt, C:\_old_\.git and \\server\share\*.*`,
  'A line that ends in C:\\\nand the next',
  '**/*.js, src/**/test/**/*.ts, **/node_modules/** and /*comment*/',
  raw`\d+\.\d+ or ^\(\d{3}\) \d{4}$ or \[(.*?)\] or \[a-z\] or s/\(a\)/\1/`,
  '.*foo.* or [a-z]*[0-9]* or (a|b)*c(d)*',
  '5~10 and 20~30, ~/a and ~/b, 5~~10 and 20~~30',
  '2*3*4, x**2 + y**2, π*r*r, 长*宽*高 and f(*args, **kwargs)',
  '[1]: https://example.com/a',
  '[^1]: A note\n[name]: value "title"',
  'handlers[0](event), [notes](notes.md), <std::string> and List<int>',
  '&amp; &lt;b&gt; &#65; &nbsp;',
  '>>> print(1)',
  'a\n=\nb',
  '$5 and $10, or $5-$10',
  '5$ or 6$, 5 $ and 10 $, $$ or $$$',
  '$HOME/$USER, ${A}/${B} and $(pwd)/$(date)',
  '1. '.repeat(5000).trim(),
];

/** Each with the HTML that it becomes, less `dir` and the attributes that links are given. */
const MARKUP = {
  '**a** *b* _c_ __d e__ ~~f~~':
    '<p><strong>a</strong> <em>b</em> <em>c</em> <strong>d e</strong> <del>f</del></p>',
  '**F**lash, **__init__**, **/etc/hosts**':
    '<p><strong>F</strong>lash, <strong>__init__</strong>, <strong>/etc/hosts</strong></p>',
  '这是**重要**的': '<p>这是<strong>重要</strong>的</p>',
  '# A\n> `$b$`': '<h1>A</h1><blockquote><p><code>$b$</code></p></blockquote>',
  'A\n===': '<h1>A</h1>',
  '[a](https://example.com/)': '<p><a href="https://example.com/">a</a></p>',
  '1. a\n1. b\n7. c': '<ol><li>a</li><li>b</li><li value="7">c</li></ol>',
  '```sh\necho $a$\n```': '<pre><code class="language-sh">echo $a$</code></pre>',
  '```print(1)\n```': '<pre><code>print(1)</code></pre>',
  '|a|b|\n|-|-|\n|`c|d`|e|f|':
    '<table><thead><tr><th>a</th><th>b</th></tr></thead>' +
    '<tbody><tr><td><code>c|d</code></td><td>e|f</td></tr></tbody></table>',
};

/** Each with its formulas' TeX. `display` marks those that are set apart. */
const MATHS = {
  [raw`So \( x^2 \), the \(n\)th`]: ['x^2', 'n'],
  'Both $a_1 * b_1$ and $ c^* $ cost $5 and $10': ['a_1 * b_1', 'c^*'],
  'Thus\n$$\na\n- b\n=\nc\n$$\nholds': ['display a - b = c'],
  [raw`1. **Find $x$:** \[ \vec{v} \] or $$y$$`]: ['x', raw`display \vec{v}`, 'display y'],
  [raw`\begin{aligned} a &= 1 \end{aligned}`]: [raw`display \begin{aligned} a &= 1 \end{aligned}`],
  '$50% + x$': [raw`50\% + x`],
};

const FORMULA_TOKENS = ['So\n$$', '\n\\frac{a}', '{\n- b}', '\n$$', '\nDone'];

const models = {
  'test/html': scriptedQwen3([], [HTML_REPLY, ' on'], { isEndless: true }),
  'test/maths': scriptedQwen3([], FORMULA_TOKENS),
};

/** Runs in the page. */
function formulasIn(answers) {
  const describe = (math) =>
    `${math.getAttribute('display') ? 'display ' : ''}${math.querySelector('annotation').textContent}`
      .replace(/\s+/g, ' ')
      .trim();
  return answers.map((answer) => [...answer.querySelectorAll('math')].map(describe));
}

describe("a reply's text", IN_CHROMIUM, () => {
  const visit = useBrowser({ models });

  it('keeps every character that is not markup, and fetches no KaTeX for it', async (t) => {
    const { page } = await visit(t, { stored: storedReplies(NOT_MARKUP) });
    assert.deepEqual(await page.locator('.answer').allInnerTexts(), NOT_MARKUP);
    assert.equal(await page.locator('.formula, .katex').count(), 0);
    const fetched = await page.evaluate(() => performance.getEntries().map(({ name }) => name));
    assert.doesNotMatch(fetched.join(), /typeset|KaTeX/);
    assert.match(fetched.join(), /index-.*\.js/);
  });

  it('renders Markdown', async (t) => {
    const { page } = await visit(t, { stored: storedReplies(Object.keys(MARKUP)) });
    const html = await page.locator('.answer').evaluateAll((all) => all.map((a) => a.innerHTML));
    const bare = html.map((each) => each.replace(/\n| (dir|target|rel|title)="[^"]*"/g, ''));
    assert.deepEqual(bare, Object.values(MARKUP));
  });

  it('typesets maths within the width of a phone', async (t) => {
    const wide = `$$${'x + '.repeat(60)}y$$`;
    const stored = storedReplies([wide, ...Object.keys(MATHS)]);
    const { page } = await visit(t, { stored, viewport: { width: 375, height: 667 } });
    await page.locator('.katex').last().waitFor();
    const [, ...found] = await page.locator('.answer').evaluateAll(formulasIn);
    assert.deepEqual(found, Object.values(MATHS));
    const fonts = await page.evaluate(
      async () => (await document.fonts.load('1em KaTeX_Main')).length,
    );
    assert.equal(fonts, 1);
    assert.equal(await page.locator('#transcript').evaluate((box) => box.scrollWidth), 375);
  });

  it('shows the source of a formula that is unfinished or wrong, or without KaTeX', async (t) => {
    const whole = raw`So \( \frac{a_1}{b_1} \)`;
    const sources = [...whole].map((_, length) => whole.slice(0, length).trim());
    sources.push(raw`$\nosuchcommand{x}$`, raw`$\def\a{\a}\a$`);
    const { page } = await visit(t, { stored: storedReplies([...sources, whole]) });
    await page.locator('.katex').waitFor();
    assert.deepEqual((await page.locator('.answer').allInnerTexts()).slice(0, -1), sources);

    await page.route('**/typeset-*.js', (route) => route.abort());
    await Promise.all([page.waitForEvent('requestfailed'), page.reload()]);
    assert.equal(await page.locator('.answer').last().innerText(), whole);
  });

  it('typesets a formula once its last token has come', async (t) => {
    const visitor = await visit(t);
    await visitor.pickFolder('test/maths', 'CPU');
    await visitor.load();
    assert.equal(await visitor.ask('Half', { maxTokens: 3 }), raw`So $$ \frac{a}{ - b}`);
    await visitor.send('Whole', { maxTokens: '' });
    await visitor.see('Done', visitor.lastTurn);
    await visitor.lastTurn.locator('.katex').waitFor();
    const found = await visitor.page.locator('.answer').evaluateAll(formulasIn);
    assert.deepEqual(found, [[], [raw`display \frac{a}{ - b}`]]);
  });

  it('lets TeX make no link, image or attribute', async (t) => {
    const commands = [
      raw`$\href{https://example.com/}{x}$`,
      raw`$\includegraphics{/beacon}$`,
      raw`$\htmlId{send}{x} \htmlStyle{position:fixed}{x} \text{<img src=x>}$`,
    ];
    const { page } = await visit(t, { stored: storedReplies(commands) });
    await page.locator('.katex').nth(2).waitFor();
    const live = page.locator('.answer').locator('a, img, [href], [id], [style*=fixed]');
    assert.equal(await live.count(), 0);
  });

  it('streams, stops, and shows HTML as text', async (t) => {
    const visitor = await visit(t, { isolated: true });
    const { page, lastTurn } = visitor;
    const requested = [];
    page.on('request', (request) => requested.push(request.url()));
    await visitor.choose('test/html', 'CPU');
    await visitor.load();
    await visitor.send('Hello', { maxTokens: '' });
    await visitor.see('Bold', lastTurn);
    await visitor.button('Stop').click();
    await visitor.see(/^Stopped/, lastTurn);

    const answer = lastTurn.locator('.answer');
    assert.match(await answer.innerText(), /<script>document\.title = 'ran'<\/script>/);
    const made = await answer.evaluate((root) => ({
      tags: [...new Set([...root.querySelectorAll('*')].map((each) => each.localName))].sort(),
      links: [...new Set([...root.querySelectorAll('[href]')].map((link) => link.href))],
    }));
    assert.deepEqual(made, {
      tags: ['a', 'li', 'p', 'strong', 'ul'],
      links: ['https://example.com/beacon', 'https://example.com/'],
    });
    assert.equal(await page.title(), 'flashmoon');
    assert.ok(!requested.some((url) => url.includes('beacon')));
  });

  it('runs code from left to right beside Arabic, in a reply and in a message', async (t) => {
    const text = 'مرحبا `g(y);`\n```\nf(x);\n```';
    const { page } = await visit(t, { stored: storedReplies([text], { prompt: 'مرحبا\nh(z);' }) });
    const runsRightward = (selector, part) =>
      page.locator(selector).evaluate(({ firstChild: node }, part) => {
        const start = node.data.indexOf(part);
        const [first, last] = [start, start + part.length - 1].map((offset) => {
          const range = new Range();
          range.setStart(node, offset);
          range.setEnd(node, offset + 1);
          return range.getBoundingClientRect().x;
        });
        return first < last;
      }, part);
    assert.equal(await runsRightward('.answer p', 'مرحبا'), false);
    assert.equal(await runsRightward('.answer p code', 'g(y);'), true);
    assert.equal(await runsRightward('.answer pre code', 'f(x);'), true);
    assert.equal(await runsRightward('.prompt', 'h(z);'), true);
  });
});
