import type { Piece, Reply, TextStream } from 'flashmoon/model';
import type { Turn } from './turn.js';

/** Writes the reply into `turn` as it comes, so that a failure leaves what there was. */
export async function recordReply(
  stream: TextStream<Reply>,
  turn: Turn,
  onChange: () => void,
): Promise<void> {
  let first: { tokens: number; ms: number } | undefined;
  for await (const piece of stream) {
    append(piece, turn);
    first ??= { tokens: piece.tokens, ms: performance.now() };
    turn.tokens = piece.tokens;
    turn.tokensPerSecond = rate(piece.tokens - first.tokens, (performance.now() - first.ms) / 1000);
    onChange();
  }
  const { ids, decodeSeconds, finishReason, droppedMessages } = await stream.result;
  turn.tokens = ids.length;
  turn.tokensPerSecond = rate(ids.length - 1, decodeSeconds);
  turn.ending = finishReason;
  turn.droppedMessages += droppedMessages;
}

function append({ text, thinking }: Piece, turn: Turn): void {
  if (thinking) turn.thought = (turn.thought + text.replace(/<\/?think>/g, '')).trimStart();
  else turn.answer = (turn.answer + text).replace(/^\n+/, '');
}

function rate(tokens: number, seconds: number): number {
  return tokens > 0 && seconds > 0 ? tokens / seconds : 0;
}
