// The ways of the Hugging Face hub: its addresses, its limits, its tokens and its CDN.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { cachedNameOf, deleteCachedModel, locate } from '../dist/files/index.js';
import { inRepository, readJson } from './support/checkpoints.js';
import {
  ABSENT,
  ID,
  NAME,
  hub,
  load,
  open,
  skipPauses,
  staticHost,
  useSmallRepository,
  write,
} from './support/small-repository.js';

useSmallRepository();

function listen() {
  const [warnings, waits] = [[], []];
  const observer = { warn: (text) => warnings.push(text), wait: (text) => waits.push(text) };
  return { warnings, waits, observer };
}

describe('ids', () => {
  test('are found in the forms that people copy, as by the native command', async () => {
    for (const [text, id] of Object.entries(readJson(inRepository('tests/hub/model_ids.json')))) {
      const found = await locate(text).catch((error) => assert.equal(error.code, 'invalid'));
      // Such a URL names a folder here: see below.
      if (/^https?:.*\/resolve\/main\/?$/.test(text)) continue;
      assert.equal(found?.id ? cachedNameOf(found) : null, id, text);
    }
  });

  test("a model's page loads it and deletes it", async () => {
    await load(`https://huggingface.co/${ID}/tree/main`);
    assert.equal(await load(`${ID}/`), 0);
    assert.equal(await deleteCachedModel(`hf.co/${ID}`), true);
  });

  test("a folder of files on the hub stays a URL, and the hub's other pages are refused", async () => {
    for (const path of ['resolve/main/', 'resolve/v2/small/']) {
      const url = `https://huggingface.co/${ID}/${path}`;
      assert.deepEqual(await locate(url), { kind: 'url', url, cache: true });
    }
    const message = /not a model's page.*resolve\/REVISION/;
    await assert.rejects(locate(`https://huggingface.co/${ID}/tree/v2/small`), { message });
  });

  test('one that is unknown is told from one that is restricted', async () => {
    const unknown = { code: 'download', reason: 'not-found' };
    await assert.rejects(load('owner/typo'), unknown);
    await assert.rejects(load('owner/typo', { token: 'valid' }), unknown);
    hub.token = 'secret';
    await assert.rejects(load(), { code: 'download', reason: 'restricted' });
    await assert.rejects(load(`${hub.url}/${ID}/resolve/main`), { message: /given by its id/ });
  });
});

describe('a file is not taken to be absent', () => {
  const byUrl = () => `${hub.url}/${ID}/resolve/main/`;

  test('when its answer is slow or fails', async () => {
    write(ABSENT, 'a template');
    for (const fault of [{ status: 503 }, { status: 429 }, new Promise(() => {})]) {
      const faults = [fault];
      hub.fault = ({ name }) => name === ABSENT && faults.pop();
      const files = await open(ID, { patience: { stallMs: 500, retries: 20 } });
      assert.equal((await files.open(ABSENT, false)).size, 10);
    }
    hub.fault = () => ({ status: 503 });
    await assert.rejects((await open()).open(ABSENT, false), { code: 'download' });
  });

  test('when the CDN refuses it, by id or by URL', async () => {
    for (const source of [ID, byUrl()]) {
      for (const status of [403, 404]) {
        hub.fault = ({ viaCdn }) => viaCdn && { status };
        const message = new RegExp(`${NAME}.* ${status}(?!.*terms)`);
        await assert.rejects(load(source), { code: 'download', message });
      }
    }
  });

  test("when a network's sign-in page stands in for the hub's URL", async () => {
    const body = [Buffer.from('<!doctype html>')];
    const page = { status: 200, headers: { 'content-type': 'text/html' }, body };
    hub.fault = ({ name }) => name === ABSENT && page;
    await assert.rejects(load(byUrl()), { code: 'download', message: /with a web page/ });
  });
});

describe('waiting', () => {
  const limited = (ratelimit) => ({ status: 429, headers: { ratelimit } });

  test('a limit on requests is waited out, with a warning that suggests a token', async (t) => {
    const pauses = skipPauses(t);
    const { warnings, observer } = listen();
    const faults = [
      limited('"resolvers";r=0;t=40'),
      limited('"api";r=7;t=200, "resolvers";r=0;t=299'),
      limited('"resolvers";r=5;t=100'),
    ];
    hub.fault = () => faults.shift();
    await load(ID, { observer, patience: { retries: 3 } });
    assert.deepEqual(pauses, [40_000, 299_000, 4]);
    assert.match(warnings[0], /too many requests.*set HF_TOKEN.*again in 40 s/);
  });

  test('silence is told of, and so is its end', async () => {
    const { waits, observer } = listen();
    const told = new Promise((resolve) => {
      observer.wait = (reason) => waits.push(reason) && reason && resolve();
    });
    hub.fault = () => told;
    await load(ID, { observer, patience: { stallMs: 2000 } });
    assert.equal(waits[0], 'the server is silent');
    assert.equal(waits.at(-1), undefined);
  });

  test('an address at the CDN that has expired is resolved again', async () => {
    const addresses = [];
    hub.fault = ({ viaCdn, url }) => viaCdn && addresses.push(url) % 2 === 1 && { status: 403 };
    await load();
    assert.equal(new Set(addresses).size, 4);
  });

  test('behind a proxy, a failure says how to make Node use it', async (t) => {
    const url = staticHost();
    await hub.close();
    const { HTTPS_PROXY } = process.env;
    t.after(() => Object.assign(process.env, { HTTPS_PROXY: HTTPS_PROXY ?? '' }));
    process.env.HTTPS_PROXY = hub.url.replace('//', '//me:secret@');
    await assert.rejects(load(url), ({ message }) => {
      assert.match(message, /HTTPS_PROXY only with NODE_USE_ENV_PROXY=1/);
      return !message.includes('secret');
    });
  });
});

describe('tokens', () => {
  const signed = () => hub.requests.filter(({ authorization }) => authorization);

  test('one that has expired is left out for a public model, with a warning', async () => {
    process.env.HF_TOKEN = hub.expiredToken = 'expired';
    const { warnings, observer } = listen();
    await load(ID, { observer });
    assert.equal(signed().length, 1);
    assert.match(warnings.join(), /^the hub refused the access token/);
  });

  test('one that has expired is blamed for a gated model', async () => {
    Object.assign(hub, { token: 'secret', expiredToken: 'expired' });
    const refused = { reason: 'restricted', message: /token is valid/ };
    await assert.rejects(load(ID, { token: 'expired' }), refused);
  });

  test('HF_HUB_DISABLE_IMPLICIT_TOKEN withholds HF_TOKEN, but not the option', async () => {
    Object.assign(process.env, { HF_TOKEN: 'secret', HF_HUB_DISABLE_IMPLICIT_TOKEN: '1' });
    hub.token = 'secret';
    await assert.rejects(load(), { message: /unset HF_HUB_DISABLE_IMPLICIT_TOKEN/ });
    assert.deepEqual(signed(), []);
    await load(ID, { token: 'secret' });
  });
});
