// flashmoon chat
import process from 'node:process';
import { command } from './command.js';
import { Conversation } from './conversation.js';
import { choice, modelFlags, option, precisionFlag, repeated, type ValuesOf } from './flags.js';
import { loadWithNotes } from './load.js';
import { Prompt } from './prompt.js';
import { obey } from './slash-commands.js';
import { complain, interruptibly, note } from './terminal.js';
import { anyText, integer, onOrOff, samplingValues } from './values.js';

const flags = {
  ...modelFlags,
  kv: choice(['f16', 'f32'], "The KV cache's type (default: f16)"),
  precision: precisionFlag('fast unless the cache is f32'),
  context: option(
    'N',
    integer(1),
    'The most tokens in prompt and reply (default: suits the memory)',
  ),
  system: option('TEXT', anyText, 'A system message'),
  think: option('on|off', onOrOff, "Thinking, for models that have it (default: the template's)"),
  maxTokens: option(
    'N',
    integer(1),
    "The longest reply (default: the model's, or else fills the context)",
  ),
  stop: repeated('TEXT', 'End the reply before this text'),
  temperature: option('F', samplingValues.temperature, '0 is greedy'),
  topK: option('K', samplingValues.topK, 'Keep this many tokens; 0 keeps all'),
  topP: option('F', samplingValues.topP, 'Keep tokens up to this probability'),
  repetitionPenalty: option('F', samplingValues.repetitionPenalty, '1 is none'),
  seed: option('N', integer(0, Number.MAX_SAFE_INTEGER), 'Makes sampling repeatable'),
};

async function start(values: ValuesOf<typeof flags>): Promise<Conversation> {
  const { model, device, threads, weights, kv, context, precision, system, think, ...options } =
    values;
  const conversation = await Conversation.start(
    (signal) => loadWithNotes({ model, device, threads, weights }, signal),
    { kv, context, precision },
  );
  conversation.options = options;
  conversation.setSystem(system ?? '');
  conversation.chat.thinking = think;
  if (think !== undefined && !conversation.chat.canSwitchThinking) {
    note("This model's template has no switch for thinking.");
  }
  return conversation;
}

async function respond(conversation: Conversation, message: string): Promise<void> {
  // Pasted code may well begin with a slash, but a command is one line.
  const slash = message.startsWith('/') && !message.includes('\n');
  if (message.startsWith('/system') || (slash && !message.startsWith('//'))) {
    obey(conversation, message);
  } else if (message.trim() !== '') {
    await interruptibly((signal) => conversation.answer(message.slice(slash ? 1 : 0), signal));
  }
}

async function converse(conversation: Conversation, prompt: Prompt): Promise<void> {
  if (prompt.interactive) {
    note(`Context: ${conversation.chat.context} tokens. Type /help for commands.`);
  }
  while (true) {
    try {
      const message = await prompt.read();
      if (message === undefined || ['/quit', '/exit'].includes(message.trim())) return;
      await respond(conversation, message);
    } catch (error) {
      complain(error);
      if (!prompt.interactive) process.exitCode = 1;
    }
  }
}

async function chat(values: ValuesOf<typeof flags>): Promise<void> {
  // First, so that it has the terminal for what is pasted while the model loads.
  const prompt = new Prompt();
  try {
    const conversation = await start(values);
    await converse(conversation, prompt);
    await conversation.model.dispose();
  } finally {
    prompt.close();
  }
}

export const chatCommand = command({
  summary: 'Talk with a model',
  flags,
  operand: 'model',
  footer:
    "Sampling defaults to the model's generation_config.json.\n" +
    'Each line of piped input is a message or a command. /help lists the commands.',
  action: chat,
});
