// Picking a local folder, and one model of it if it holds several.
import { element, find } from '../dom.js';
import { folderOf } from './choice.js';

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

/** The files of each folder that has a configuration and weights. None if there is no doubt. */
function modelsAmong(files: File[]): File[][] {
  const folders = files.filter(({ name }) => name === 'config.json').map(folderOf);
  if (folders.length < 2) return [];
  return folders
    .sort((a, b) => a.localeCompare(b, 'en', { numeric: true }))
    .map((folder) => files.filter((file) => folderOf(file) === folder))
    .filter((own) => own.some(({ name }) => name.endsWith('.safetensors')));
}

function askWhich(models: File[][], onPick: (files: File[]) => void): void {
  const dialog = find<HTMLDialogElement>('#which-model');
  const buttonFor = (files: File[]): HTMLElement => {
    const onclick = (): void => {
      dialog.close();
      onPick(files);
    };
    return element('button', { type: 'button', onclick }, folderOf(files[0]));
  };
  find('.models', dialog).replaceChildren(...models.map(buttonFor));
  find('.cancel', dialog).onclick = () => dialog.close();
  dialog.showModal();
}
