// Parsers for the values of flags.

/** `name` is the flag, for the error. */
export type Parser<Value> = (name: string, text: string) => Value;

export const anyText: Parser<string> = (_name, text) => text;

/** The spellings are those of src/io/numbers.h. Each gives NaN for any other. */
function wholeNumberIn(text: string): number {
  const [, sign, digits] = /^([+-]?)(\d+|[1-9]\d{0,2}(?:,\d{3})+|0[xob]\w+)$/i.exec(text) ?? [];
  return Number(digits?.replaceAll(',', '')) * (sign === '-' ? -1 : 1);
}

function realNumberIn(text: string): number {
  return /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text) ? Number(text) : NaN;
}

const KINDS = {
  'whole number': { read: wholeNumberIn, ofCommas: 'a comma can only separate thousands' },
  number: { read: realNumberIn, ofCommas: 'write it with a decimal point, and no comma' },
};

function numeric(kind: keyof typeof KINDS, least: number, most: number): Parser<number> {
  const { read, ofCommas } = KINDS[kind];
  return (name, text) => {
    const value = read(text.trim().replace(/(?<=[\da-f])[_'](?=[\da-f])/gi, ''));
    if (Number.isNaN(value)) {
      const advice = text.includes(',') ? `: ${ofCommas}` : '';
      throw new Error(`${name} needs a ${kind}, not '${text}'${advice}`);
    }
    if (value < least || value > most) {
      throw new Error(`${name} is ${text}, but must be from ${least} to ${most}`);
    }
    return value;
  };
}

export function integer(least: number, most = 2 ** 31 - 1): Parser<number> {
  return numeric('whole number', least, most);
}

export function real(least: number, most: number): Parser<number> {
  return numeric('number', least, most);
}

export function oneOf<const Word extends string>(words: readonly Word[]): Parser<Word> {
  return (name, text) => {
    const word = words.find((word) => word === text);
    if (word === undefined) throw new Error(`${name} takes ${words.join(' or ')}, not '${text}'`);
    return word;
  };
}

export const onOrOff: Parser<boolean> = (name, text) => oneOf(['on', 'off'])(name, text) === 'on';

export const tokenBias: Parser<[token: number, bias: number]> = (name, text) => {
  const [, token, bias] = /^(.*?)=(.*)$/s.exec(text) ?? [];
  if (bias === undefined) throw new Error(`${name} takes ID=BIAS, not '${text}'`);
  return [integer(0)(name, token), real(-1e6, 1e6)(name, bias)];
};

export function listOf<Value>(parse: Parser<Value>): Parser<Value[]> {
  return (name, text) => text.split(',').map((item) => parse(name, item));
}
