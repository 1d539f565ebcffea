// What surrounds the composer: the offer to load a model, the progress, or the model in use.
import type { Model, Progress } from 'flashmoon/model';
import { element, find } from '../dom.js';
import { formatBytes, formatError } from '../format.js';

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
    totalBytes > 0 ? `${formatBytes(bytes)} of ${formatBytes(totalBytes)}` : 'One moment…';
  showCard('#loading');
}

export function showModel(name: string, model: Model): void {
  showCard(undefined);
  showFacts(
    element('li', { className: 'lamp lit' }, name),
    element('li', {}, model.device.description),
    matchFact(model),
  );
}

function matchFact({ agreement }: Model): HTMLElement {
  if (!agreement) return element('li', {}, 'MATCH applies to GPUs only');
  return element(
    'li',
    {
      title: `The worst op is ${agreement.op}; the tolerance is ${formatError(agreement.tolerance)}`,
    },
    element('span', { className: 'badge good' }, 'MATCH'),
    ` agrees with the CPU to ${formatError(agreement.error)}`,
  );
}

function showCard(shown: string | undefined): void {
  for (const card of ['#offer', '#loading']) find(card).hidden = card !== shown;
}

function showFacts(...facts: HTMLElement[]): void {
  find('#model-status').replaceChildren(...facts);
}
