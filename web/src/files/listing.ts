// The names of a repository's files, which only a model in GGUF needs.
import { FlashmoonError } from '../error.js';
import type { Answer } from './http.js';
import { isFileName, isGguf } from './names.js';
import { readOn } from './probe.js';
import type { Server } from './server.js';

const MOST_BYTES = 16 * 2 ** 20;

interface Repository {
  sha: string;
  siblings: { rfilename: string }[];
}

/** Only those of weights. Unless they are `required`, a mirror that lists nothing gives none. */
export async function listWeights(server: Server, required: boolean): Promise<string[]> {
  const url = server.listingUrl();
  for (const backoff = server.backoffFor(url); ;) {
    try {
      const answer = await server.get(url);
      return await namesIn(answer, server, required).finally(() => answer.close());
    } catch (error) {
      await backoff.pauseAfter(error);
    }
  }
}

async function namesIn(answer: Answer, server: Server, required: boolean): Promise<string[]> {
  const url = server.listingUrl();
  if (answer.status === 404 && !answer.headers.has('x-error-code') && !required) return [];
  if (answer.status !== 200) throw server.refusal({ name: 'config.json', url }, answer);
  const text = new TextDecoder().decode(await readOn(answer, new Uint8Array(), MOST_BYTES));
  try {
    const { sha, siblings } = JSON.parse(text) as Repository;
    const names = siblings.map(({ rfilename }) => rfilename).filter(isFileName);
    server.noteCommit(sha);
    return names.filter((name) => isGguf(name) || name.endsWith('.safetensors'));
  } catch {
    const advice = "Check the hub's address and any proxy";
    throw new FlashmoonError('download', `${url} does not list the model's files. ${advice}`);
  }
}
