// The model runner's options and results. They are those of the C++ runner, in camel case.
import type { Precision } from '../tensor.js';
import type { SourceOptions } from '../files/types.js';
import type { DecodeOptions, EncodeOptions } from '../tokenizer.js';
import type {
  ChatCompletion,
  ChatCompletionChunk,
  ChatCompletionRequest,
  TextCompletion,
  TextCompletionChunk,
  TextCompletionRequest,
} from './completion-types.js';

export interface InspectOptions extends SourceOptions {
  /** Quantizes the matrices as they load, to 8 or 4 bits. The default keeps them as stored. */
  weights?: 'q8' | 'q4';
  /** Ends the call with the signal's reason. What was downloaded is kept. */
  signal?: AbortSignal;
  /**
   * Is told of what the model's files ask for and is ignored, of a fallback to the CPU, and of a
   * server that limits requests or refuses the token.
   */
  onWarning?: (message: string) => void;
  /** Is told why nothing is arriving from the server, for people, and undefined once it goes on. */
  onWait?: (reason: string | undefined) => void;
}

export interface LoadOptions extends InspectOptions {
  /**
   * The default, `auto`, takes a hardware GPU. If there is none, or the model does not fit it or
   * fails the MATCH gate, it warns and takes the CPU. `gpu` takes a software adapter too.
   */
  device?: 'auto' | 'cpu' | 'gpu';
  /** The most CPU threads to use. The default, 0, is one for each core, up to 16. */
  threads?: number;
  /** Is called at the start and the end of each phase, and between them a few times a second. */
  onProgress?: (progress: Progress) => void;
}

export interface Progress {
  /** Bytes are downloaded, then loaded on the device; then a GPU is checked, with a total of 0. */
  phase: 'download' | 'load' | 'check';
  bytes: number;
  totalBytes: number;
}

export interface ModelSize {
  /** What loading would download now: 0 for local files and for a cached model. */
  downloadBytes: number;
  /** The memory that the weights take. */
  weightBytes: number;
  /** Whether it has a tokenizer and a chat template that can be used. */
  canChat: boolean;
  /** As `listCachedModels` spells it. Absent for local files. */
  source?: string;
}

export interface DeviceInfo {
  kind: 'cpu' | 'gpu';
  /** For people: "GPU: NVIDIA H100, discrete" or "CPU: WASM, 4 threads". */
  description: string;
}

/** How far the GPU is from the CPU, as a share of the largest value, at the op where it is worst. */
export interface Agreement {
  error: number;
  tolerance: number;
  op: string;
}

export interface Sampling {
  /** 0 is greedy. */
  temperature: number;
  /** 0 keeps all. */
  topK: number;
  topP: number;
  /** Keeps the tokens that are at least this share as likely as the likeliest. */
  minP?: number;
  repetitionPenalty: number;
  /** Taken from the logits of the reply's tokens so far: once, and once for each time. */
  presencePenalty?: number;
  frequencyPenalty?: number;
}

/** Chats, sequences and completions with the same options share a cache, and are answered together. */
export interface SequenceOptions {
  /** The cache's type. The default is f16. */
  kv?: 'f16' | 'f32' | 'q8';
  /** The most tokens in a prompt and its reply. The default suits the memory at hand. */
  context?: number;
  /** The default, `auto`, is fast unless the cache is f32. */
  precision?: Precision;
  /** Whether to draft tokens from the text so far. The default, `auto`, does while that pays. */
  speculate?: 'auto' | 'on' | 'off';
}

/** Sampling defaults to the model's. `topK`, `topP` or `minP` alone makes a greedy model sample. */
export interface GenerateOptions extends Partial<Sampling> {
  /** The default is random. */
  seed?: number;
  /** The default is the model's `max_new_tokens`, or else as many as the context holds. */
  maxTokens?: number;
  /** The text ends before the first of these. */
  stop?: readonly string[];
  /** Added to the logits of these token ids. At most 1,024; -100 all but bans a token. */
  logitBias?: Readonly<Record<number, number>> | ReadonlyMap<number, number>;
  logprobs?: boolean;
  /** How many of the likeliest tokens to report at each position, up to 20. */
  topLogprobs?: number;
  /**
   * Ends the reply early. That is no error: its `finishReason` is `cancelled`. One that still waits
   * for its chat's last reply ends at once, with every count at 0.
   */
  signal?: AbortSignal;
  /** Is called before each chunk of the prompt, and once all is read, before the first text. */
  onPrompt?: (progress: PromptProgress) => void;
}

export interface PromptProgress {
  /** Those read so far, with those that were already in the cache. */
  tokens: number;
  totalTokens: number;
}

/** Some of a reply's text. It never splits a character. */
export interface Piece {
  text: string;
  /** Whether it is within `<think>` and `</think>`, the tags included. */
  thinking: boolean;
  /** The tokens generated so far. */
  tokens: number;
}

export interface Generation {
  /** With the end token, if it was reached. */
  ids: number[];
  /** Of each id, before any sampling transform; empty unless asked for. */
  logprobs: number[];
  /** For each id, the likeliest tokens first; empty unless asked for. */
  topLogprobs: { token: number; logprob: number }[][];
  text: string;
  finishReason: 'stop' | 'length' | 'context' | 'cancelled';
  promptTokens: number;
  /** Those of them that were already in the cache. */
  reusedTokens: number;
  /** The tokens that were drafted, and those of them that were right. */
  draftedTokens: number;
  acceptedTokens: number;
  /** Until the first token, and from then until the last. */
  prefillSeconds: number;
  decodeSeconds: number;
}

export interface Reply extends Generation {
  /** Old messages that were removed from the conversation to make room. */
  droppedMessages: number;
}

export interface ChatMessage {
  /** Usually `system`, `user` or `assistant`. */
  role: string;
  content: string;
}

/** Text as it is written. It starts at once, and leaving the loop early cancels it. */
export interface TextStream<Result> extends AsyncIterable<Piece> {
  readonly result: Promise<Result>;
}

/** A KV cache, which grows with use. */
export interface Sequence {
  /** The most tokens in a prompt and its reply. */
  readonly context: number;
  /** Continues `prompt`, the whole text so far. Only what differs from last time is computed. */
  generate(prompt: string | readonly number[], options?: GenerateOptions): TextStream<Generation>;
  /** Gives up its share of the cache, which is freed with the last share. */
  dispose(): Promise<void>;
}

export interface Chat {
  /** The conversation, which may be edited or moved to another chat. A system message goes first. */
  messages: ChatMessage[];
  /** The template's `enable_thinking`. The default is the template's own. */
  thinking: boolean | undefined;
  /**
   * The default is true. If false, a `send` that is cancelled before its first token leaves
   * `messages` unchanged. The next one then need not read that text.
   */
  keepUnanswered: boolean;
  readonly canSwitchThinking: boolean;
  /** The most tokens in a prompt and its reply. */
  readonly context: number;
  /**
   * Adds the text and the reply, even a cancelled one, to `messages`, and drops the oldest turns if
   * the context is full. If it fails, `messages` is unchanged.
   */
  send(text: string, options?: GenerateOptions): TextStream<Reply>;
  /** Gives up its share of the cache, which is freed with the last share. */
  dispose(): Promise<void>;
}

export interface CompletionOptions extends SequenceOptions {
  /** Ends the call, or the loop over its chunks, with the signal's reason. */
  signal?: AbortSignal;
}

/** The methods of `Tokenizer`, run in the model's worker. */
export interface ModelTokenizer {
  encode(text: string, options?: EncodeOptions): Promise<number[]>;
  decode(ids: ArrayLike<number>, options?: DecodeOptions): Promise<string>;
  find(token: string): Promise<number | undefined>;
}

/** A model in a worker of its own, where its replies are written together. */
export interface Model {
  readonly device: DeviceInfo;
  /** On a GPU, the result of the MATCH gate: a short input through one layer, there and on the CPU. */
  readonly agreement: Agreement | undefined;
  /** From generation_config.json. */
  readonly defaultSampling: Sampling;
  /** The longest context that the model was made for. */
  readonly maxContext: number;
  readonly tokenizer: ModelTokenizer;
  /** Rejects if the model has no chat template. */
  chat(options?: SequenceOptions): Promise<Chat>;
  sequence(options?: SequenceOptions): Promise<Sequence>;
  /** Answers a request of OpenAI's `/v1/chat/completions`. */
  chatCompletion(
    request: ChatCompletionRequest & { stream?: false | null },
    options?: CompletionOptions,
  ): Promise<ChatCompletion>;
  /** Resolves once the request is accepted. Leaving the loop early cancels it. */
  chatCompletion(
    request: ChatCompletionRequest & { stream: true },
    options?: CompletionOptions,
  ): Promise<AsyncIterable<ChatCompletionChunk>>;
  chatCompletion(
    request: ChatCompletionRequest,
    options?: CompletionOptions,
  ): Promise<ChatCompletion | AsyncIterable<ChatCompletionChunk>>;
  /** Answers a request of OpenAI's `/v1/completions`. */
  textCompletion(
    request: TextCompletionRequest & { stream?: false | null },
    options?: CompletionOptions,
  ): Promise<TextCompletion>;
  /** Resolves once the request is accepted. Leaving the loop early cancels it. */
  textCompletion(
    request: TextCompletionRequest & { stream: true },
    options?: CompletionOptions,
  ): Promise<AsyncIterable<TextCompletionChunk>>;
  textCompletion(
    request: TextCompletionRequest,
    options?: CompletionOptions,
  ): Promise<TextCompletion | AsyncIterable<TextCompletionChunk>>;
  /** The size of the wasm heap, and the bytes in GPU buffers. */
  memory(): Promise<{ heapBytes: number; gpuBytes: number }>;
  /** Ends the worker, which frees all of its memory. Work under way is rejected. */
  dispose(): Promise<void>;
}
