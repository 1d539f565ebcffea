// KaTeX, with its styles and fonts. This module is fetched when the first formula appears.
import katex from 'katex';
import 'katex/dist/katex.css';
import { element } from '../dom.js';
import { parseFormula } from './formulas.js';

/** Without `trust`, KaTeX makes no link, image or attribute that the TeX asks for. */
const OPTIONS = { trust: false, strict: false, maxSize: 10 };

/** Replaces a formula's source, unless KaTeX cannot read it. */
export function typeset(formula: Element): void {
  const { tex, isDisplayed } = parseFormula(formula.textContent);
  const result = element('span', {});
  try {
    // To TeX a bare percent sign starts a comment, which would hide the rest of the line.
    katex.render(tex.replace(/(?<!\\)%/g, '\\%'), result, { ...OPTIONS, displayMode: isDisplayed });
  } catch {
    return;
  }
  formula.replaceWith(...result.children);
}
