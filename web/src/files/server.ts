// The hub or static host that has a model: its addresses, and which of its answers are final.
import { FlashmoonError } from '../error.js';
import { retryAfterMs } from './answer.js';
import { isHubOffline } from './environment.js';
import { type Answer, get } from './http.js';
import { encodeFileName } from './names.js';
import type { Span } from './ranges.js';
import { homeOf, isEssential, rateLimitText, refusalError } from './refusal.js';
import { Backoff, type Patience, RateLimit, Setback } from './retry.js';
import type { Observer, RemoteLocator } from './types.js';

/** Ample for a slow answer, and yet a saved model opens soon on a dead network. */
const BRIEF_STALL_MS = 5000;

export class Server {
  /** The hub's commit, once an answer has named it. Later files come from the same one. */
  commit?: string;
  /** A plain URL may lead to the hub too. */
  private hasNamedCommit = false;
  private isTokenRefused = false;

  constructor(
    private readonly locator: RemoteLocator,
    private patience: Patience,
    readonly observer: Observer,
  ) {}

  /** The model's address. */
  get home(): string {
    return homeOf(this.locator);
  }

  urlOf(name: string): string {
    const url = new URL(this.home);
    if (this.locator.kind === 'hub') url.pathname += `/resolve/${this.revision}/`;
    url.pathname += encodeFileName(name);
    return url.href;
  }

  /** Only the hub has one. */
  listingUrl(): string {
    const { id, endpoint } = this.locator as RemoteLocator & { kind: 'hub' };
    return new URL(`api/models/${id}/revision/${this.revision}`, endpoint).href;
  }

  /** Takes any text that a server sent. */
  noteCommit(text: string | null): void {
    const commit = text?.match(/^[\da-f]{40}$/)?.[0];
    this.hasNamedCommit ||= commit !== undefined;
    if (this.locator.kind === 'hub') this.commit ??= commit;
  }

  backoffFor(url: string): Backoff {
    return new Backoff(url, this.patience, this.observer);
  }

  /** Gives the requests of `work` one short try each. No others may be under way. */
  async briefly<Result>(work: () => Promise<Result>): Promise<Result> {
    const usual = this.patience;
    this.patience = { ...usual, stallMs: Math.min(usual.stallMs, BRIEF_STALL_MS), retries: 0 };
    return work().finally(() => (this.patience = usual));
  }

  /** An answer that says to come back later is thrown as a Setback. */
  async get(url: string, span?: Span): Promise<Answer> {
    const answer = await this.ask(url, span);
    const { status, headers } = answer;
    if (status === 408 || status === 429 || status >= 500) {
      answer.close();
      const waitMs = retryAfterMs(answer);
      if (status !== 429) throw new Setback(`the server answered ${status}`, waitMs);
      throw new RateLimit(
        rateLimitText(this.locator),
        waitMs ?? (answer.isFiltered ? 'hidden' : 0),
      );
    }
    // Only small files tell: a page cannot see the headers of a redirect to the CDN.
    this.noteCommit(headers.get('x-repo-commit'));
    return answer;
  }

  /** Whether a refusal or a web page means that the model is there, but lacks this file. */
  meansAbsent(name: string, { status, headers, isFromElsewhere }: Answer): boolean {
    const code = headers.get('x-error-code');
    if (code !== null) return code === 'EntryNotFound';
    if (isEssential(name)) return false;
    // The hub redirects only to what it has.
    if (this.hasNamedCommit || this.commit) return status === 404 && !isFromElsewhere;
    // S3 answers 403 for what it lacks, and the host of a single-page app answers with that page.
    return status === 404 || status === 403 || status < 300;
  }

  /** What to throw for an answer that is not the file. */
  refusal(file: { name: string; url: string }, answer: Answer): Error {
    const { status, headers, isFromElsewhere } = answer;
    // The CDN's signed addresses expire, and each try gets a new one.
    if (status === 403 && isFromElsewhere && !headers.has('x-error-code')) {
      return new Setback('the server that it redirects to answered 403');
    }
    return refusalError(this.locator, file, answer);
  }

  private get revision(): string {
    const named = this.locator.kind === 'hub' ? this.locator.revision : undefined;
    return this.commit ?? encodeURIComponent(named ?? 'main');
  }

  /** The hub refuses an expired token even for a public model, which needs none. */
  private async ask(url: string, span?: Span): Promise<Answer> {
    const { locator, observer } = this;
    const query = { span, stallMs: this.patience.stallMs, observer };
    if (locator.kind === 'url') return get(url, query);
    if (isHubOffline()) {
      throw new FlashmoonError(
        'download',
        `${locator.id} is not all in the cache, and HF_HUB_OFFLINE forbids downloading it`,
      );
    }
    const token = this.isTokenRefused ? undefined : locator.token;
    const answer = await get(url, { ...query, token });
    if (answer.status !== 401 || !token) return answer;

    answer.close();
    const anonymous = await get(url, query);
    if (anonymous.status < 300 || anonymous.headers.get('x-error-code') === 'EntryNotFound') {
      this.isTokenRefused = true;
      observer.warn(
        'the hub refused the access token, which may have expired; going on without it',
      );
    }
    return anonymous;
  }
}
