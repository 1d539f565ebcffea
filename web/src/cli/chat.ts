// flashmoon chat
import process from 'node:process';
import { command } from './command.js';
import { Conversation } from './conversation.js';
import { choice, modelFlags, option, precisionFlag, repeated, type ValuesOf } from './flags.js';
import { loadWithNotes } from './load.js';
import { Prompt } from './prompt.js';
import { complain, note } from './terminal.js';
import { anyText, integer, onOrOff, real, tokenBias } from './values.js';

const flags = {
  ...modelFlags,
  kv: choice(['f16', 'f32', 'q8'], "The KV cache's type (default: f16)"),
  precision: precisionFlag('fast unless the cache is f32'),
  context: option(
    'N',
    integer(1),
    'The most tokens in prompt and reply (default: suits the memory)',
  ),
  speculate: choice(
    ['auto', 'on', 'off'],
    'Draft tokens from the text so far (default: auto, while that pays)',
  ),
  system: option('TEXT', anyText, 'A system message'),
  think: option('on|off', onOrOff, "Thinking, for models that have it (default: the template's)"),
  maxTokens: option(
    'N',
    integer(1),
    "The longest reply (default: the model's, or else fills the context)",
  ),
  stop: repeated('TEXT', anyText, 'End the reply before this text'),
  // The library's own ranges, so that a mistake is refused before a model loads.
  temperature: option('F', real(0, 1e6), '0 is greedy'),
  topK: option('K', integer(0), 'Keep this many tokens; 0 keeps all'),
  topP: option('F', real(0, 1), 'Keep tokens up to this probability'),
  minP: option('F', real(0, 1), 'Keep tokens at least this share as likely as the likeliest'),
  repetitionPenalty: option('F', real(1e-6, 1e6), '1 is none'),
  presencePenalty: option('F', real(-100, 100), "Taken from the logits of the reply's tokens"),
  frequencyPenalty: option('F', real(-100, 100), 'The same, for each time that they came'),
  logitBias: repeated('ID=BIAS', tokenBias, "Add to a token's logit"),
  seed: option('N', integer(0, Number.MAX_SAFE_INTEGER), 'Makes sampling repeatable'),
};

async function start(values: ValuesOf<typeof flags>): Promise<Conversation> {
  const { model, device, threads, weights, system, think, ...rest } = values;
  const { kv, context, precision, speculate, logitBias, ...options } = rest;
  const conversation = await Conversation.start(
    (signal) => loadWithNotes({ model, device, threads, weights }, signal),
    { kv, context, precision, speculate },
  );
  conversation.options = { ...options, logitBias: new Map(logitBias) };
  if (system) conversation.chat.messages = [{ role: 'system', content: system }];
  conversation.chat.thinking = think;
  if (think !== undefined && !conversation.chat.canSwitchThinking) {
    note("This model's template has no switch for thinking.");
  }
  return conversation;
}

async function converse(conversation: Conversation, prompt: Prompt): Promise<void> {
  if (prompt.interactive) {
    note(`Context: ${conversation.chat.context} tokens. Type /help for commands.`);
  }
  while (true) {
    try {
      const message = await prompt.read();
      if (message === undefined || !(await conversation.respond(message))) return;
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
