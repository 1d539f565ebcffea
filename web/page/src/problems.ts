// Plain words for each failure, and the ways on from it.
import { type ErrorCode, type ErrorReason, FlashmoonError } from 'flashmoon/model';
import type { Notice } from './notice.js';

const REMEDY_LABELS = {
  retry: 'Try again',
  resume: 'Resume',
  giveToken: 'Enter a token',
  reload: 'Load the model again',
  useCpu: 'Use the CPU',
  useQ4: 'Load in 4 bits',
  skipCache: 'Load without saving',
  showSaved: 'Show saved models',
  chooseModel: 'Choose another model',
  editMessage: 'Edit the message',
};

type Remedy = keyof typeof REMEDY_LABELS;

/** Those that make sense where the failure happened. */
export type Remedies = Partial<Record<Remedy, () => void>>;

interface Problem {
  /** Absent where it is clearer to say what failed than why. */
  title?: string;
  advice?: string;
  remedies: Remedy[];
}

const PROBLEMS: Record<ErrorCode, Problem> = {
  invalid: { remedies: ['editMessage', 'chooseModel'] },
  'no-gpu': {
    title: 'WebGPU is not available',
    advice: 'This browser offers the page no GPU. The CPU does the same work, more slowly.',
    remedies: ['useCpu'],
  },
  gpu: {
    title: 'The GPU refused the work',
    advice: 'A newer browser or graphics driver may help. The CPU does not depend on either.',
    remedies: ['useCpu', 'retry', 'reload'],
  },
  mismatch: {
    title: 'The GPU gave wrong answers',
    advice: 'Its results failed the check, so they are not used. The driver may be at fault.',
    remedies: ['useCpu'],
  },
  'device-lost': {
    title: 'The GPU was lost',
    advice: 'This can follow sleep, a driver update or heavy load. It usually comes back.',
    remedies: ['retry', 'reload', 'useCpu'],
  },
  memory: {
    title: 'There is not enough memory',
    advice: 'Closing other tabs and programs may free enough.',
    remedies: ['useQ4', 'retry', 'reload', 'chooseModel', 'useCpu'],
  },
  storage: {
    title: 'The model cannot be saved in this browser',
    advice: 'Its storage is full or turned off. The model can run without being saved.',
    remedies: ['skipCache', 'showSaved', 'retry'],
  },
  download: {
    title: 'The download failed',
    advice: 'Check the connection. What has been saved is not fetched again.',
    remedies: ['resume', 'retry', 'chooseModel'],
  },
  setup: {
    title: 'A part of this page did not load',
    advice: 'Check the connection.',
    remedies: ['retry', 'reload'],
  },
  disposed: { title: 'The model is no longer loaded', remedies: ['retry', 'reload'] },
};

const REFUSALS: Record<ErrorReason, Problem> = {
  'not-found': {
    title: 'No such model',
    advice: 'Check the spelling. A private model needs an access token.',
    remedies: ['chooseModel', 'giveToken'],
  },
  restricted: {
    title: 'This model needs an access token',
    advice: 'Accept its terms on Hugging Face, then enter a valid token of that account.',
    remedies: ['giveToken', 'retry', 'chooseModel'],
  },
};

const TOO_LONG: Problem = {
  title: 'The message is too long',
  advice: 'This model cannot read so much at once.',
  remedies: ['editMessage', 'chooseModel'],
};

const UNFORESEEN: Problem = { remedies: ['retry', 'reload', 'useCpu'] };

/** `failure` says what did not happen, such as "The model could not be loaded". */
export function explain(error: unknown, failure: string, remedies: Remedies = {}): Notice {
  const problem = problemOf(error);
  // To resume is to try again.
  const resumes = problem.remedies.includes('resume') && remedies.resume !== undefined;
  return {
    tone: 'problem',
    title: problem.title ?? failure,
    advice: problem.advice,
    detail: detailOf(error),
    actions: problem.remedies.flatMap((remedy) => {
      const run = remedies[remedy];
      return run && !(resumes && remedy === 'retry') ? { label: REMEDY_LABELS[remedy], run } : [];
    }),
  };
}

/** In a line, why a model has no size to show. */
export function summarize(error: unknown): string {
  const { code, reason } =
    error instanceof FlashmoonError ? error : ({} as Partial<FlashmoonError>);
  if (reason) return `${REFUSALS[reason].title}. ${REFUSALS[reason].advice}`;
  return `${code === 'invalid' ? 'It cannot be used' : 'Its size is not known'}: ${detailOf(error)}`;
}

/** A message of the library's, without the terms that only its programmers know. */
export function inPlainWords(message: string): string {
  return message.replace('MISMATCH: ', '').replace(/a context of \d+( tokens)?/, 'this model');
}

function problemOf(error: unknown): Problem {
  if (!(error instanceof FlashmoonError)) return UNFORESEEN;
  if (error.reason) return REFUSALS[error.reason];
  return /^the prompt has \d+ /.test(error.message) ? TOO_LONG : PROBLEMS[error.code];
}

function detailOf(error: unknown): string {
  return inPlainWords(error instanceof Error ? error.message : String(error));
}
