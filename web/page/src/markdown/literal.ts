// Models write paths, patterns, names and sums outside code spans, where Markdown would take their
// punctuation for markup and drop it. These rules accept markup only where it is clearly meant.
import { type MarkedExtension, Tokenizer, type Tokens } from 'marked';

/** The only addresses that become links. */
export const LINKABLE = /^(https?:\/\/|mailto:)/i;

/** From a backslash to the end of its word, as in `C:\Users\*.txt` or `\d+\.\d+`. */
const BACKSLASHED = /^\\[!-~]?[!-_a-~]*/;
/** One line over three or more dashes or equals signs. */
const UNDERLINED = /^.+\n {0,3}(-{3,}|={3,}) *(\n|$)/;
/** Python's prompt, or a comparison. */
const NOT_A_QUOTE = /^ *>(>>|=)/;
const LANGUAGE_NAME = /^[\w+#.-]*$/;
/** A bar within a code span does not end it. */
const TABLE_CELL = /((?:\\.|`[^`]*`|[^|])*)\|/g;

type Span = Tokens.Em | Tokens.Strong | Tokens.Del;

const usual = Tokenizer.prototype;

// Of a tokenizer or renderer, false hands the source to the usual rule. Undefined leaves it as text.
export const literalText: MarkedExtension = {
  tokenizer: {
    html: () => undefined,
    tag: () => undefined,
    def: () => undefined,
    lheading: (rest) => (UNDERLINED.test(rest) ? false : undefined),
    blockquote: (rest) => (NOT_A_QUOTE.test(rest) ? undefined : false),
    escape(rest) {
      const raw = BACKSLASHED.exec(rest)?.[0];
      return raw === undefined ? undefined : { type: 'escape', raw, text: raw };
    },
    emStrong(rest, masked, previous = '') {
      // Marked forgets the previous character within a run of delimiters.
      const before = /[*_]/.exec(masked.at(-rest.length - 1) ?? '')?.[0] ?? previous;
      const span = shallowly(this, () => usual.emStrong.call(this, rest, masked, previous));
      return span && isMeant(span, before, rest) ? filled(span, this) : undefined;
    },
    del(rest, masked, previous = '') {
      if (!rest.startsWith('~~')) return undefined;
      const span = shallowly(this, () => usual.del.call(this, rest, masked, previous));
      return span && isMeant(span, previous, rest) ? filled(span, this) : undefined;
    },
    link(rest) {
      return ifLinkable(usual.link.call(this, rest));
    },
    autolink(rest) {
      return ifLinkable(usual.autolink.call(this, rest));
    },
    table(rest) {
      const table = usual.table.call(this, rest);
      const lines = table?.raw.split('\n').slice(2) ?? [];
      table?.rows.forEach((row, index) => {
        cellsOf(lines[index], row.length).forEach((text, column) => {
          Object.assign(row[column], { text, tokens: this.lexer.inline(text) });
        });
      });
      return table;
    },
  },
  renderer: {
    // From the source, so that `&lt;` stays those four characters.
    text: (token) => ('tokens' in token && token.tokens ? false : escapeHtml(token.raw)),
    code({ lang = '', text }) {
      if (LANGUAGE_NAME.test(lang)) return false;
      return `<pre><code>${escapeHtml(`${lang}\n${text}`)}</code></pre>`;
    },
    // An item keeps the number that it was given, but a list of ones counts up.
    listitem({ raw, tokens }) {
      const number = /^ *(\d+)/.exec(raw)?.[1] ?? '1';
      return number === '1' ? false : `<li value="${number}">${this.parser.parse(tokens)}</li>`;
    },
  },
};

/** A paragraph that shows `text` as it is. */
export function sourceHtml(text: string): string {
  return `<p class="source">${escapeHtml(text)}</p>`;
}

export function escapeHtml(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
}

/** Finds a span without lexing its inside, which for nested refusals takes exponential time. */
function shallowly<Found>(tokenizer: Tokenizer, find: () => Found): Found {
  const { lexer } = tokenizer;
  Object.assign(tokenizer, { lexer: { inlineTokens: () => [] } });
  const found = find();
  tokenizer.lexer = lexer;
  return found;
}

function filled<Kind extends Span>(span: Kind, { lexer }: Tokenizer): Kind {
  return { ...span, tokens: lexer.inlineTokens(span.text) };
}

/** `span` is what Markdown finds at the start of `rest`, which follows the character `before`. */
function isMeant(span: Span, before: string, rest: string): boolean {
  const { raw, text, type } = span;
  const after = rest.slice(raw.length, raw.length + 2);
  return type === 'em' || raw.startsWith('_')
    ? standsAsWords(before, text, after) && !isIdentifier(raw)
    : !isOperand(before) && !isGlob(text);
}

/** Unlike the stars of `2*3*4`, `.*a.*` and `*.txt,a*`. */
function standsAsWords(before: string, text: string, after: string): boolean {
  return (
    /^[\s\p{Ps}\p{Pi}\p{Pd}"':，。：、]?$/u.test(before) &&
    !/^[./\\,)\]]/.test(text) &&
    !/^([\w(/*]|\.\w)/.test(after)
  );
}

/** `__init__` and `_WIN32_`, but not `_word_`. */
function isIdentifier(raw: string): boolean {
  return /^\w+$/.test(raw) && !/^_[A-Z]?[a-z]*_$/.test(raw);
}

/** As in `x**2 + y**2`. Scripts without case also do without spaces round bold text. */
function isOperand(before: string): boolean {
  return /[\p{LC}\p{N})\]*]/u.test(before);
}

/** What lies between the double stars of a pattern for files. */
function isGlob(text: string): boolean {
  return /^\/(\*|.*\/$)/.test(text);
}

/** Unlike `handlers[0](event)` and `<std::string>`. */
function ifLinkable<Link extends Tokens.Link | Tokens.Image>(link?: Link): Link | undefined {
  return link && link.text.trim() !== '' && LINKABLE.test(link.href) ? link : undefined;
}

/** Markdown drops the cells beyond a table's `width`. Here the last cell takes them. */
function cellsOf(line: string, width: number): string[] {
  const inner = line.trim().replace(/^\||(?<!\\)\|$/g, '');
  const cells = [...`${inner} |`.matchAll(TABLE_CELL)].map(([, cell]) => cell);
  return Array.from({ length: width }, (_, column) => {
    const taken = cells.slice(column, column === width - 1 ? undefined : column + 1);
    return taken.join('|').replaceAll('\\|', '|').trim();
  });
}
