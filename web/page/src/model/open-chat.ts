// From a choice to a model that is ready to talk.
import { type Chat, type LoadOptions, type Model, loadModel } from 'flashmoon/model';
import type { Notice } from '../notice.js';
import { inPlainWords } from '../problems.js';
import type { Choice } from './choice.js';

export interface Loaded {
  choice: Choice;
  model: Model;
  chat: Chat;
  warnings: string[];
}

export async function openChat(
  choice: Choice,
  watch: Required<Pick<LoadOptions, 'signal' | 'onProgress' | 'onWait'>>,
): Promise<Loaded> {
  const { source, save, ...options } = choice;
  const warnings: string[] = [];
  const model = await loadModel(source, {
    ...options,
    ...watch,
    cache: save || 'read-only',
    onWarning: (warning) => warnings.push(warning),
  });
  try {
    const chat = await model.chat();
    watch.signal.throwIfAborted();
    return { choice, model, chat, warnings };
  } catch (error) {
    await model.dispose();
    throw error;
  }
}

export function warningNotice({ choice, model, warnings }: Loaded): Notice {
  const detail = warnings.map(inPlainWords).join('\n');
  if (choice.device === 'auto' && model.device.kind === 'cpu') {
    const advice = 'No GPU could be used, so replies will come more slowly.';
    return { tone: 'note', title: 'Running on the CPU', advice, detail };
  }
  return { tone: 'note', title: 'The model loaded with a warning', detail };
}
