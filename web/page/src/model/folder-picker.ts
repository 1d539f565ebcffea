// Picking a local folder, and one model of it if it holds several.
import { element, find } from '../dom.js';
import { folderOf, nameOf } from './choice.js';

export function startFolderPicker(onPick: (files: File[]) => void): void {
  const picker = find<HTMLInputElement>('#folder');
  find('#pick-folder').onclick = () => picker.click();
  picker.onchange = () => {
    const files = [...(picker.files ?? [])];
    picker.value = '';
    if (files.length === 0) return;
    const models = modelsAmong(files);
    if (models.length > 1) askWhich(models, onPick);
    else onPick(models[0] ?? files);
  };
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
