#!/usr/bin/env node
// The `flashmoon` command, for Node and Deno.
import { readFile } from 'node:fs/promises';
import process from 'node:process';
import { benchAttentionCommand } from './bench-attention.js';
import { benchKernelsCommand } from './bench-kernels.js';
import { benchModelCommand } from './bench-model.js';
import { modelsCommand, pullCommand, removeCommand } from './cached-models.js';
import { chatCommand } from './chat.js';
import { group } from './command.js';
import { complain, print } from './terminal.js';

const flashmoon = group({
  summary: 'FlashAttention on WebGPU and wasm SIMD, and language models on top of it.',
  commands: {
    chat: chatCommand,
    bench: group({
      summary: 'Measure speed',
      commands: {
        attention: benchAttentionCommand,
        kernels: benchKernelsCommand,
        model: benchModelCommand,
      },
    }),
    pull: pullCommand,
    models: modelsCommand,
    remove: removeCommand,
  },
  footer: 'Every command has --help. --version prints the version.',
});

async function version(): Promise<string> {
  const manifest = await readFile(new URL('../../package.json', import.meta.url), 'utf8');
  return (JSON.parse(manifest) as { version: string }).version;
}

process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // A reader such as `head` may leave when it has had enough.
  if (error.code !== 'EPIPE') complain(`cannot write to standard output: ${error.message}`);
  process.exit(1);
});

try {
  const args = process.argv.slice(2);
  if (args[0] === '--version') print(await version());
  else await flashmoon.run('flashmoon', args);
} catch (error) {
  complain(error);
  process.exitCode = 1;
}

// In Deno, a terminal that was ever too slow for a write would keep the process alive.
for (const stream of [process.stdout, process.stderr]) {
  if (stream.isTTY) stream.write('', () => stream.unref());
}
