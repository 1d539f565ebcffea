// A model's id on the hub, in the forms in which people copy it. The native side has the same
// grammar, and tests/hub/model_ids.json holds both to it.

const ID_PART = /^(?!.*(--|\.\.))\w([\w.-]{0,94}\w)?$/;
/** The hub's host, and the path after it. */
const ON_HUB = /^(?:https?:\/\/)?(?:(?:www\.)?huggingface\.co|hf\.co)\/([^?#]*)/i;
/** What may follow an id in the address of the model's page, of its list of files, or of a file. */
const VIEW = /^(tree\/main|resolve\/main|(blob|resolve)\/main\/[^/]+)?$/;
/** The hub's other kinds of repository, whose addresses start with these. */
const SECTIONS = ['datasets', 'spaces'];

/** `owner/name`, or undefined if the text names no model's main revision. */
export function modelIdIn(text: string): string | undefined {
  const path = hubPathOf(text);
  const [owner, name = '', ...rest] = (path ?? text.trim()).replace(/\/$/, '').split('/');
  const isWhole =
    path === undefined ? rest.length === 0 : VIEW.test(rest.join('/')) && !SECTIONS.includes(owner);
  return isWhole && ID_PART.test(owner) && ID_PART.test(name) ? `${owner}/${name}` : undefined;
}

/** Undefined unless the text is an address on the hub. */
export function hubPathOf(text: string): string | undefined {
  return ON_HUB.exec(text.trim())?.[1];
}
