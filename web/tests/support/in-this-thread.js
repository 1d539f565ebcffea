// A model without its worker, so that a test can look inside and needs no race to interrupt it.
import { modelCore } from '../../dist/core/model-core.js';
import { load } from '../../dist/model/load.js';

export async function loadHere(t, path, device) {
  const core = await modelCore();
  const request = { locator: { kind: 'folder', path }, device, threads: 1 };
  const { ids, gpu } = await load(core, request, { emit() {} });
  t.after(() => gpu?.untilNothingIsPending().then(gpu.close));
  const open = (kind, options) => {
    const { id } = core.callSync(`new_${kind}`, { ...ids, options });
    const name = kind === 'chat' ? 'send' : 'generate';
    return {
      write: (request, host) => core.call(name, { ...request, ...ids, [kind]: id, host }),
      dispose: () => core.release(id),
    };
  };
  const complete = (request, host, options = {}) => {
    const target = { modelName: path, isChat: true };
    return core.call('complete', {
      ...target,
      body: JSON.stringify(request),
      options,
      ...ids,
      host,
    });
  };
  return { core, open, complete };
}

/** Stands for the caller of a reply, who says yes the `nth` time that the runner asks to stop. */
export function cancellingAt(nth = Infinity) {
  return {
    text: '',
    emit({ text }) {
      this.text += text;
    },
    get cancelled() {
      return --nth <= 0;
    },
  };
}
