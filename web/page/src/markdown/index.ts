// A model's text is untrusted. Its HTML is shown as text, and it can make the page fetch nothing.
import DOMPurify from 'dompurify';
import { Marked } from 'marked';
import { formulas } from './formulas.js';
import { LINKABLE, literalText, sourceHtml } from './literal.js';

const marked = new Marked(literalText, formulas, {
  breaks: true,
  renderer: {
    image(image) {
      return this.link({ ...image, type: 'link' });
    },
    checkbox: ({ checked }) => (checked ? '☑ ' : '☐ '),
  },
});

const ALLOWED = {
  ALLOWED_TAGS: [
    ...['p', 'br', 'hr', 'blockquote', 'pre', 'code', 'em', 'strong', 'del', 'a', 'ul', 'ol', 'li'],
    ...['h1', 'h2', 'h3', 'h4', 'h5', 'h6', 'table', 'thead', 'tbody', 'tr', 'th', 'td', 'span'],
  ],
  ALLOWED_ATTR: ['href', 'start', 'align', 'value', 'class'],
  ADD_URI_SAFE_ATTR: ['start', 'align'],
  ALLOWED_URI_REGEXP: LINKABLE,
};

/** The Markdown that a target shows, and the HTML that a block had before it was typeset. */
const sources = new WeakMap<Element, string>();

let typeset: ((formula: Element) => void) | undefined;

/** Blocks that have not changed stay in place, so a selection survives while a reply grows. */
export function showMarkdown(target: HTMLElement, text: string): void {
  if (sources.get(target) === text) return;
  sources.set(target, text);
  const blocks = [...toFragment(text).children];
  const shown = [...target.children];
  blocks.forEach((block, index) => {
    const html = block.outerHTML;
    if (index >= shown.length) target.append(block);
    else if (sources.get(shown[index]) !== html) shown[index].replaceWith(block);
    else return;
    sources.set(block, html);
    void typesetWithin(block);
  });
  for (const block of shown.slice(blocks.length)) block.remove();
}

/** A model that repeats `1. ` or `> ` without end nests lists deeper than the stack. */
function toHtml(text: string): string {
  try {
    return marked.parse(text, { async: false });
  } catch {
    return sourceHtml(text);
  }
}

function toFragment(text: string): DocumentFragment {
  const html = toHtml(text);
  const fragment =
    DOMPurify.sanitize(html, { ...ALLOWED, RETURN_DOM_FRAGMENT: true }) ?? new DocumentFragment();
  for (const link of fragment.querySelectorAll<HTMLAnchorElement>('a[href]')) {
    Object.assign(link, { target: '_blank', rel: 'noopener noreferrer', title: link.href });
  }
  for (const block of fragment.children) block.setAttribute('dir', 'auto');
  for (const code of fragment.querySelectorAll('pre, code')) code.setAttribute('dir', 'ltr');
  return fragment;
}

/** It waits only for the first formula. If KaTeX cannot be fetched, the sources stay. */
async function typesetWithin(block: Element): Promise<void> {
  const found = block.querySelectorAll('.formula');
  if (found.length === 0) return;
  typeset ??= (await import('./typeset.js').catch(() => undefined))?.typeset;
  if (typeset) found.forEach(typeset);
}
