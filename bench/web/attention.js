// node attention.js wasm|dawn ROUNDS < scenarios.json
// Times the package beside the fastest right answer that onnxruntime-web has, and prints JSON.
import process from 'node:process';
import { json } from 'node:stream/consumers';
import { referenceAttention } from '../../web/dist/index.js';
import { operatorsFor } from './operators.js';
import { randomProblem, restatements } from './problems.js';

const TOLERANCE = 1e-4;
const SAMPLE_MS = 20;
const WARM_UP_MS = 1000;

const [platform, rounds] = process.argv.slice(2);
const { ours, theirs, versions } = await import(`./on-${platform}.js`);

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** A contender's `repeat(times)` makes `times` x its `calls` calls, and waits for them. */
const callsOf = (contender) => contender.calls ?? 1;

async function sample(contender, times) {
  const start = performance.now();
  await contender.repeat(times);
  return performance.now() - start;
}

async function milliseconds(contender, budgetMs) {
  let times = 1;
  while ((await sample(contender, times)) < SAMPLE_MS) times *= 2;
  const samples = [];
  for (let spent = 0; spent < budgetMs; spent += samples.at(-1))
    samples.push(await sample(contender, times));
  return median(samples) / times / callsOf(contender);
}

/** The oracle's first and last rows of the output, one after the other. */
async function expectedRows({ q, k, v, causal }) {
  const rows = ({ data, shape }, start, count) => ({
    data: data.subarray(start * shape[3]).subarray(0, count * shape[3]),
    shape: [1, 1, count, shape[3]],
  });
  const keys = k.shape[2];
  const seen = causal ? keys - q.shape[2] + 1 : keys;
  const first = await referenceAttention(rows(q, 0, 1), rows(k, 0, seen), rows(v, 0, seen));
  const last = await referenceAttention(rows(q, -1, 1), rows(k, -keys, keys), rows(v, -keys, keys));
  return [...first.data, ...last.data];
}

async function isRight(contender, expected) {
  await contender.repeat(1);
  const output = await contender.output();
  const width = expected.length / 2;
  const rows = [...output.subarray(0, width), ...output.subarray(-width)];
  return rows.every((value, i) => Math.abs(value - expected[i]) < TOLERANCE);
}

function* candidatesFor(problem, ourMs) {
  for (const [statement, restated] of restatements(problem)) {
    for (const operator of operatorsFor(restated)) {
      for (const [mode, open] of Object.entries(theirs)) {
        yield [operator.name + statement + mode, () => open(operator, ourMs)];
      }
    }
  }
}

async function bestPeer(problem, expected, ourMs) {
  let best;
  for (const [name, open] of candidatesFor(problem, ourMs)) {
    let loser;
    try {
      const peer = (loser = await open());
      const isUsable = await isRight(peer, expected);
      const isHopeless = (await sample(peer, 1)) > 3 * best?.ms * callsOf(peer) + SAMPLE_MS;
      const ms = isHopeless ? Infinity : await milliseconds(peer, 2 * SAMPLE_MS);
      if (!isUsable) throw new Error(`its result is wrong, and takes ${ms.toPrecision(3)} ms`);
      if (!(best?.ms <= ms)) [loser, best] = [best?.peer, { name, peer, ms }];
    } catch (error) {
      console.error(
        `Passed over ${name}: ${String(error.message ?? error)
          .trim()
          .slice(-120)}`,
      );
    }
    await loser?.release();
  }
  return best;
}

async function compare({ name, shape, causal }) {
  const problem = randomProblem(shape, causal);
  const expected = await expectedRows(problem);
  const own = ours(problem);
  if (!(await isRight(own, expected))) throw new Error(`flashmoon is wrong on ${name}`);
  const best = await bestPeer(problem, expected, await milliseconds(own, 2 * SAMPLE_MS));
  // A GPU has dropped its clock while the candidates that run on the CPU were tried.
  await milliseconds(own, WARM_UP_MS);
  const [ourTimes, theirTimes] = [[], []];
  while (ourTimes.length < Number(rounds)) {
    ourTimes.push(await milliseconds(own, 300));
    if (best) theirTimes.push(await milliseconds(best.peer, 300));
  }
  await best?.peer.release();
  return { name, ms: median(ourTimes), peer_ms: median(theirTimes), peer: best?.name };
}

const rows = [];
for (const scenario of await json(process.stdin)) rows.push(await compare(scenario));
console.log(JSON.stringify({ versions: `Node ${process.versions.node}, ${versions}`, rows }));
process.exit();
