// OpenAI's requests, responses and chunks, in its own spelling. docs/completions.md has the rules.
//
// Requests are wide enough for the types of OpenAI's client. What cannot be done, such as reading
// an image, is refused by name when it is asked for.

/** A field that is null counts as absent. */
type Optional<Fields> = { [Name in keyof Fields]?: Fields[Name] | null };

/** Sampling defaults to the model's, and the seed is random. */
type CommonRequest = Optional<{
  /** It is ignored. */
  model: string;
  stream: boolean;
  stream_options: { include_usage?: boolean };
  /** The number of choices for each prompt. */
  n: number;
  max_tokens: number;
  /** The same, under its newer name. */
  max_completion_tokens: number;
  stop: string | readonly string[];
  /** Writes on past the model's end token. */
  ignore_eos: boolean;
  seed: number;
  temperature: number;
  top_k: number;
  top_p: number;
  min_p: number;
  repetition_penalty: number;
  presence_penalty: number;
  frequency_penalty: number;
  /** By token id, from -100 to 100. */
  logit_bias: Readonly<Record<string, number>>;
}>;

interface FunctionCall {
  name: string;
  /** JSON. */
  arguments: string;
}

/** Clients look for a model's thoughts under either name. */
interface Thoughts {
  reasoning_content?: string;
  reasoning?: string;
}

/** A message of a request. That of a response is one too. */
export interface CompletionMessage extends Thoughts {
  /** `system`, `developer`, `user`, `assistant` or `tool`. */
  role: string;
  content?: string | readonly { type: string; text?: string }[] | null;
  name?: string;
  tool_calls?: readonly { id: string; type: string; function?: FunctionCall }[];
  /** The call that a `tool` message answers. */
  tool_call_id?: string;
}

interface Described {
  name: string;
  description?: string;
  strict?: boolean | null;
}

export interface ChatCompletionRequest extends CommonRequest {
  messages: readonly CompletionMessage[];
  /** Each has the `type` `function`, and a JSON schema as its `parameters`. */
  tools?: readonly { type: string; function?: Described & { parameters?: object } }[] | null;
  tool_choice?: 'none' | 'auto' | 'required' | { type: string; function?: { name: string } } | null;
  parallel_tool_calls?: boolean | null;
  response_format?:
    | { type: 'text' | 'json_object' }
    | { type: 'json_schema'; json_schema: Partial<Described> & { schema?: object } }
    | null;
  logprobs?: boolean | null;
  top_logprobs?: number | null;
  reasoning_effort?: string | null;
  /** More variables for the model's template, such as `enable_thinking`. */
  chat_template_kwargs?: Readonly<Record<string, unknown>> | null;
}

export interface TextCompletionRequest extends CommonRequest {
  /** A text or its token ids, or several of either. The reply has 16 tokens by default. */
  prompt: string | readonly number[] | readonly (string | readonly number[])[] | null;
  /** Starts each choice's text with its prompt. */
  echo?: boolean | null;
  /** How many of the likeliest tokens to report at each position. */
  logprobs?: number | null;
}

interface Usage {
  prompt_tokens: number;
  completion_tokens: number;
  total_tokens: number;
  prompt_tokens_details: { cached_tokens: number };
  completion_tokens_details: { reasoning_tokens: number };
}

interface Envelope<Kind, Choice> {
  id: string;
  object: Kind;
  /** In seconds since 1970. */
  created: number;
  /** The source that it was loaded from. */
  model: string;
  choices: (Choice & { index: number })[];
}

interface Whole<Kind, Choice, Ending> extends Envelope<Kind, Choice & { finish_reason: Ending }> {
  usage: Usage;
}

interface Chunk<Kind, Choice, Ending> extends Envelope<
  Kind,
  Choice & { finish_reason: Ending | null }
> {
  /** With `include_usage`, a last chunk has this and no choices. */
  usage?: Usage | null;
}

interface ScoredToken {
  token: string;
  logprob: number;
  bytes: number[];
}

interface ChatScores {
  logprobs: { content: (ScoredToken & { top_logprobs: ScoredToken[] })[]; refusal: null } | null;
}

interface Answer extends Thoughts {
  role: 'assistant';
  /** Null if there are only calls. */
  content: string | null;
  tool_calls?: { id: string; type: 'function'; function: FunctionCall }[];
}

/** What a chunk adds to an answer. Only a call's first piece has its id, type and name. */
interface Delta extends Thoughts {
  role?: 'assistant';
  content?: string;
  tool_calls?: {
    index: number;
    id?: string;
    type?: 'function';
    function: { name?: string; arguments: string };
  }[];
}

interface TextChoice {
  text: string;
  logprobs: {
    tokens: string[];
    token_logprobs: number[];
    top_logprobs: Record<string, number>[];
    text_offset: number[];
  } | null;
}

type TextEnding = 'stop' | 'length';
type ChatEnding = TextEnding | 'tool_calls';

export type ChatCompletion = Whole<'chat.completion', ChatScores & { message: Answer }, ChatEnding>;
export type ChatCompletionChunk = Chunk<
  'chat.completion.chunk',
  ChatScores & { delta: Delta },
  ChatEnding
>;
export type TextCompletion = Whole<'text_completion', TextChoice, TextEnding>;
export type TextCompletionChunk = Chunk<'text_completion', TextChoice, TextEnding>;
