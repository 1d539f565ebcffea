// Picking or dropping local files, and one model of them if they hold several.
import { element, find } from '../dom.js';
import { folderOf, ggufModelOf, nameOf } from './choice.js';

export function startFilePickers(onPick: (files: File[]) => void): void {
  const take = (files: File[]): void => {
    if (files.length === 0) return;
    const hasSafetensors = files.some(({ name }) => name.endsWith('.safetensors'));
    const models = hasSafetensors ? modelsAmong(files) : ggufModelsAmong(files);
    if (models.length > 1) askWhich(models, onPick);
    else onPick(models[0] ?? files);
  };
  for (const kind of ['folder', 'gguf']) {
    const picker = find<HTMLInputElement>(`#${kind}`);
    find(`#pick-${kind}`).onclick = () => picker.click();
    picker.onchange = () => {
      take([...(picker.files ?? [])]);
      picker.value = '';
    };
  }
  // Text may still be dropped into a field.
  document.ondragover = document.ondrop = (event) => {
    if (!event.dataTransfer?.types.includes('Files')) return;
    event.preventDefault();
    const files = [...event.dataTransfer.files];
    if (files.some(({ name }) => /\.(gguf|safetensors)$/i.test(name))) take(files);
  };
}

/** The parts of each. */
function ggufModelsAmong(files: File[]): File[][] {
  const names = [...new Set(files.flatMap((file) => ggufModelOf(file) ?? []))].sort();
  return names.map((name) => files.filter((file) => ggufModelOf(file) === name));
}

/**
 * For each folder that has a configuration and weights, all files but the other models'. None if
 * there is no doubt.
 */
function modelsAmong(files: File[]): File[][] {
  const folders = files.filter(({ name }) => name === 'config.json').map(folderOf);
  if (folders.length < 2) return [];
  const ownerOf = (file: File): string | undefined =>
    folders.findLast((folder) => file.webkitRelativePath.startsWith(`${folder}/`));
  const hasWeights = (folder: string): boolean =>
    files.some((file) => folderOf(file) === folder && file.name.endsWith('.safetensors'));
  // A folder comes after those around it, so the last that holds a file is its nearest.
  folders.sort((a, b) => a.localeCompare(b, 'en', { numeric: true }));
  return folders
    .filter(hasWeights)
    .map((folder) => files.filter((file) => (ownerOf(file) ?? folder) === folder));
}

function askWhich(models: File[][], onPick: (files: File[]) => void): void {
  const dialog = find<HTMLDialogElement>('#which-model');
  const buttonFor = (files: File[]): HTMLElement => {
    const onclick = (): void => {
      dialog.close();
      onPick(files);
    };
    return element('button', { type: 'button', onclick }, nameOf(files));
  };
  find('.models', dialog).replaceChildren(...models.map(buttonFor));
  find('.cancel', dialog).onclick = () => dialog.close();
  dialog.showModal();
}
