// A command's flags, from which come both its typed values and its help.
import { parseArgs } from 'node:util';
import type { Precision } from '../tensor.js';
import { anyText, integer, oneOf, type Parser } from './values.js';

export interface Flag<Value> {
  /** Stands for the value in the help. A flag without one takes no value. */
  placeholder?: string;
  help: string;
  /** `given` has an item for each time that the flag appears. */
  read(name: string, given: string[]): Value;
}

/** By name in camel case: `topK` is `--top-k`. */
export type Flags = Record<string, Flag<unknown>>;

export type ValuesOf<Set extends Flags> = { [Key in keyof Set]: ReturnType<Set[Key]['read']> };

export function toggle(help: string): Flag<boolean> {
  return { help, read: (_name, given) => given.length > 0 };
}

export function option<Value>(
  placeholder: string,
  parse: Parser<Value>,
  help: string,
): Flag<Value | undefined> {
  return { placeholder, help, read: (name, given) => given.map((text) => parse(name, text)).pop() };
}

export function choice<const Word extends string>(
  words: readonly Word[],
  help: string,
): Flag<Word | undefined> {
  return option(words.join('|'), oneOf(words), help);
}

export function repeated<Value>(
  placeholder: string,
  parse: Parser<Value>,
  help: string,
): Flag<Value[]> {
  const read = (name: string, given: string[]): Value[] => given.map((text) => parse(name, text));
  return { placeholder, help: `${help}; may be repeated`, read };
}

export function withDefault<Value extends string | number>(
  fallback: NoInfer<Value>,
  flag: Flag<Value | undefined>,
): Flag<Value> {
  return {
    placeholder: flag.placeholder,
    help: `${flag.help} (default: ${fallback})`,
    read: (name, given) => flag.read(name, given) ?? fallback,
  };
}

export const deviceFlags = {
  device: choice(['auto', 'cpu', 'gpu'], 'The default, auto, takes a hardware GPU, else the CPU'),
  threads: option(
    'N',
    integer(1, 1024),
    "CPU threads (default: one for each core, within a container's quota)",
  ),
};

/** `whenFast` says what `auto` does. */
export function precisionFlag(whenFast: string): Flag<Precision | undefined> {
  const help = `fast lets matrix units round to 16 bits. The default, auto, is ${whenFast}`;
  return choice(['auto', 'exact', 'fast'], help);
}

export const modelFlags = {
  model: withDefault(
    'Qwen/Qwen3-0.6B',
    option('MODEL', anyText, 'A folder, GGUF file, URL or Hugging Face id'),
  ),
  ...deviceFlags,
  weights: choice(['q8', 'q4'], 'Quantize the weights as they load (default: keep them as stored)'),
};

function spelling(key: string): string {
  return key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
}

/** Undefined if the arguments ask for help. The flag `operand` may be given without its name. */
export function parseFlags<Set extends Flags>(
  flags: Set,
  args: string[],
  operand?: string,
): ValuesOf<Set> | undefined {
  const options = Object.fromEntries(
    Object.entries(flags).map(([key, { placeholder }]) => [
      spelling(key),
      { type: placeholder ? 'string' : 'boolean', multiple: true } as const,
    ]),
  );
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: operand !== undefined,
    options: { ...options, help: { type: 'boolean', short: 'h' } },
  });
  if (values.help) return undefined;
  const given = values as Partial<Record<string, string[]>>;
  if (operand !== undefined && positionals.length > 0) {
    const all = [...(given[spelling(operand)] ?? []), ...positionals];
    if (all.length > 1) throw new Error(`give one ${operand}, not '${all.join("' and '")}'`);
    given[spelling(operand)] = all;
  }
  return Object.fromEntries(
    Object.entries(flags).map(([key, flag]) => [
      key,
      flag.read(`--${spelling(key)}`, given[spelling(key)] ?? []),
    ]),
  ) as ValuesOf<Set>;
}

export function describeFlags(flags: Flags): [usage: string, help: string][] {
  return Object.entries(flags).map(([key, { placeholder = '', help }]) => [
    `--${spelling(key)} ${placeholder}`,
    help,
  ]);
}
