// What surrounds the composer: the offer to load a model, the progress, or the model in use.
import type { Agreement, Model, Progress } from 'flashmoon/model';
import { element, find } from '../dom.js';
import { formatError } from '../format.js';
import { formatShare } from './amounts.js';

const PHASES = {
  start: 'Preparing',
  download: 'Downloading',
  load: 'Loading',
  check: 'Checking the GPU’s results for',
};

export function showNoModel(): void {
  showCard('#offer');
  showFacts(element('li', { className: 'lamp' }, 'No model is loaded'));
}

export function showLoading(name: string): void {
  showProgress(name);
  showWait(undefined);
  showCard('#loading');
  showFacts(element('li', { className: 'lamp' }, 'No model is loaded yet'));
}

export function showWait(reason: string | undefined): void {
  find('#loading-wait').textContent = reason ? `Waiting: ${reason}.` : '';
}

export function showProgress(name: string, progress?: Progress): void {
  const { phase = 'start', bytes = 0, totalBytes = 0 } = progress ?? {};
  const heading = find('#loading-phase');
  const title = `${PHASES[phase]} ${name}`;
  // Screen readers repeat a status each time that it is written.
  if (heading.textContent !== title) heading.textContent = title;

  const bar = find<HTMLProgressElement>('#loading progress');
  if (totalBytes > 0) bar.value = bytes / totalBytes;
  else bar.removeAttribute('value');
  find('#loading-amount').textContent =
    totalBytes > 0 ? formatShare(bytes, totalBytes) : 'One moment…';
}

export function showModel(name: string, model: Model): void {
  showCard(undefined);
  showFacts(
    element('li', { className: 'lamp lit' }, name),
    element('li', {}, model.device.description),
    ...(model.agreement ? [agreementFact(model.agreement)] : []),
  );
}

function agreementFact({ error, tolerance }: Agreement): HTMLElement {
  const title = `They differ by ${formatError(error)}, where ${formatError(tolerance)} is allowed`;
  const badge = element('span', { className: 'badge good' }, 'Checked against the CPU');
  return element('li', { title }, badge);
}

function showCard(shown: string | undefined): void {
  for (const card of ['#offer', '#loading']) find(card).hidden = card !== shown;
}

function showFacts(...facts: HTMLElement[]): void {
  find('#model-status').replaceChildren(...facts);
}
