// Finds TeX in Markdown, and tells it from prices, shell variables and regular expressions. A
// formula becomes a `.formula` that holds its source, which is what shows until it is typeset.
import type { MarkedExtension, Tokens } from 'marked';
import { escapeHtml, sourceHtml } from './literal.js';

/** On lines of its own, where Markdown would take a leading minus for a list. */
const BLOCK = /^ {0,3}(\$\$|\\\[|\\begin\{[a-z]+\*?\})/;
const BLOCK_START = /\n {0,3}(\$\$|\\\[|\\begin\{)/;

const INLINE = [
  /^\$\$[^$`]+\$\$(?!\$)/,
  // Spaces within both dollars or within neither, and no name or amount after the second.
  /^\$( [^$`\n]+ |[^\s$`]([^$`\n]*[^\s$`\\])?)\$(?![\w${(])/,
  /^\\\([^`]+?\\\)(?![+{]|\/?\\\d)/,
  // Without spaces or TeX's signs, these are escaped brackets.
  /^\\\[(?=\s|[^\]]*([=^]|\\[a-z]))[^`]+?\\\](?![+*{])/,
];

const TEX_SIGN = /[\\^_=<>+{]/;
const WORD = /\p{Ll}{3}|\p{Lo}|\b(or|to)\b/u;
const REGEX_SIGN = /(?<!\\)\\[dwsDW](?![a-zA-Z])|\.[*+]|\[\^|\[(a-z|A-Z|0-9)/;

export interface Formula {
  tex: string;
  isDisplayed: boolean;
}

/** `source` has its delimiters. An environment needs none. */
export function parseFormula(source: string): Formula {
  const opener = /^(\$\$?|\\[([])?/.exec(source)![0];
  const tex = source.slice(opener.length, source.length - opener.length);
  return { tex, isDisplayed: opener !== '$' && opener !== '\\(' };
}

export const formulas: MarkedExtension = {
  extensions: [
    {
      name: 'formulaBlock',
      level: 'block',
      start(rest) {
        const index = rest.search(BLOCK_START);
        return index >= 0 && blockAt(rest.slice(index + 1)) ? index + 1 : undefined;
      },
      tokenizer: blockAt,
      renderer: ({ raw, isWhole }) =>
        isWhole ? `<p>${formulaHtml(raw)}</p>` : sourceHtml(raw.trim()),
    },
    {
      name: 'formula',
      level: 'inline',
      start: (rest) => rest.indexOf('$'),
      tokenizer(rest, earlier) {
        const followsWord = /[\w$]/.test(earlier.at(-1)?.raw.at(-1) ?? '');
        if (followsWord && !rest.startsWith('$$')) return undefined;
        const raw = INLINE.map((pattern) => pattern.exec(rest)?.[0]).find(Boolean);
        return raw && isMaths(raw) ? { type: 'formula', raw } : undefined;
      },
      renderer: ({ raw }) => formulaHtml(raw),
    },
  ],
};

/** One that is still being written reaches to the end of the text, and is not whole. */
function blockAt(rest: string): Tokens.Generic | undefined {
  const [lead, opener] = BLOCK.exec(rest) ?? [];
  if (!lead) return undefined;
  const closer = opener.replace('[', ']').replace('begin', 'end');
  const end = rest.indexOf(closer, lead.length);
  if (end < 0) {
    const isOpen = rest[lead.length] === '\n' && !/\n\n./.test(rest);
    return isOpen ? { type: 'formulaBlock', raw: rest, isWhole: false } : undefined;
  }
  const raw = rest.slice(0, end + closer.length);
  const endsLine = /^ *(\n|$)/.test(rest.slice(raw.length));
  const isFormula = endsLine && !raw.includes('`') && isMaths(raw.trim());
  return isFormula ? { type: 'formulaBlock', raw, isWhole: true } : undefined;
}

function isMaths(source: string): boolean {
  const { tex } = parseFormula(source);
  if (REGEX_SIGN.test(tex)) return false;
  return TEX_SIGN.test(tex) || (/[\p{L}\p{N}]/u.test(tex) && !WORD.test(tex));
}

function formulaHtml(source: string): string {
  return `<span class="formula">${escapeHtml(source.trim())}</span>`;
}
