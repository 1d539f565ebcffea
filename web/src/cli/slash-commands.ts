import type { Sampling } from '../model/types.js';
import type { Conversation } from './conversation.js';
import { note } from './terminal.js';
import { integer, onOrOff, samplingValues } from './values.js';

const HELP = `/max N          the longest reply, in tokens; 0 for no limit
/temp F         the temperature
/topk K         keep the K likeliest tokens; 0 keeps all
/topp F         keep tokens up to probability F
/greedy         always take the likeliest token
/think on|off   thinking, for models that have it
/system [TEXT]  set the system message, or remove it
/reset, /clear  forget the conversation
/help           this list
/quit, /exit    leave, as Ctrl-D does
Ctrl-C stops a reply. End a line with \\ to go on. Begin with // to send a leading /.`;

function setSampling({ options, model }: Conversation, change: Partial<Sampling>): void {
  Object.assign(options, change);
  const defaults = model.defaultSampling;
  // Asking a greedy model for top-k or top-p is asking it to sample.
  const narrowed = (options.topK ?? 0) > 0 || (options.topP ?? 1) < 1;
  const {
    temperature = defaults.temperature || (narrowed ? 1 : 0),
    topK = defaults.topK,
    topP = defaults.topP,
  } = options;
  note(
    temperature === 0
      ? 'Greedy; /temp turns sampling on.'
      : `Temperature ${temperature}, top-k ${topK}, top-p ${topP}`,
  );
}

export function obey(conversation: Conversation, line: string): void {
  const { chat, options } = conversation;
  const [name] = line.split(/\s/, 1);
  const value = line.slice(name.length).trim();
  switch (name) {
    case '/help':
      return note(HELP);
    case '/max':
      options.maxTokens = integer(0)(name, value) || Number.MAX_SAFE_INTEGER;
      return;
    case '/greedy':
      return setSampling(conversation, { temperature: 0 });
    case '/temp':
      return setSampling(conversation, { temperature: samplingValues.temperature(name, value) });
    case '/topk':
      return setSampling(conversation, { topK: samplingValues.topK(name, value) });
    case '/topp':
      return setSampling(conversation, { topP: samplingValues.topP(name, value) });
    case '/think':
      if (!chat.canSwitchThinking) {
        throw new Error("this model's template has no switch for thinking");
      }
      chat.thinking = onOrOff(name, value);
      return;
    case '/system':
      return conversation.setSystem(value);
    case '/reset':
    case '/clear':
      chat.messages = chat.messages.filter(({ role }) => role === 'system');
      return note('The conversation is forgotten.');
    default:
      throw new Error(`there is no command ${name}; try /help`);
  }
}
