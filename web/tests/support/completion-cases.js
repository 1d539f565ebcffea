// Requests that need a grammar, for any host. The model's weights are random, so only a grammar
// can make it write these.

const CITY = {
  type: 'object',
  properties: { city: { enum: ['Oslo', 'Zoë'] }, metric: { type: 'boolean' } },
  required: ['city', 'metric'],
  additionalProperties: false,
};

export const PLAIN = { messages: [{ role: 'user', content: 'Hi' }], max_tokens: 4, temperature: 0 };
const CONSTRAINED = { ...PLAIN, max_tokens: 200 };

export const WITH_SCHEMA = {
  ...CONSTRAINED,
  response_format: { type: 'json_schema', json_schema: { name: 'place', schema: CITY } },
};

export const WITH_CALL = {
  ...CONSTRAINED,
  tools: [{ type: 'function', function: { name: 'weather', parameters: CITY } }],
  tool_choice: { type: 'function', function: { name: 'weather' } },
};

export function expectCity(json) {
  const written = JSON.stringify(JSON.parse(json));
  if (!/^{"city":"(Oslo|Zoë)","metric":(true|false)}$/.test(written)) throw new Error(json);
}

/** A schema, then a streamed call, and the reply to its result. Gives each one's finish reason. */
export async function followGrammars(model) {
  const [answer] = (await model.chatCompletion(WITH_SCHEMA)).choices;
  expectCity(answer.message.content);

  const choices = [];
  for await (const chunk of await model.chatCompletion({ ...WITH_CALL, stream: true })) {
    choices.push(...chunk.choices);
  }
  const [call, ...rest] = choices.flatMap(({ delta }) => delta.tool_calls ?? []);
  for (const piece of rest) call.function.arguments += piece.function.arguments;
  expectCity(call.function.arguments);

  const messages = [
    ...PLAIN.messages,
    { role: 'assistant', content: null, tool_calls: [call] },
    { role: 'tool', tool_call_id: call.id, content: 'Rain' },
  ];
  const [last] = (await model.chatCompletion({ ...PLAIN, messages, ignore_eos: true })).choices;
  return [
    answer.finish_reason,
    call.function.name,
    choices.at(-1).finish_reason,
    last.finish_reason,
  ];
}

export const FOLLOWED = ['stop', 'weather', 'tool_calls', 'length'];
