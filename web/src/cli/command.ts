// Commands, groups of them, and their help.
import { describeFlags, parseFlags, type Flags, type ValuesOf } from './flags.js';
import { print } from './terminal.js';

export interface Command {
  summary: string;
  /** `path` is the words that named it, such as `flashmoon bench model`. */
  run(path: string, args: string[]): Promise<void>;
}

interface Help {
  summary: string;
  footer?: string;
}

function printHelp({ summary, footer }: Help, usage: string, rows: [string, string][]): void {
  const width = Math.max(...rows.map(([name]) => name.length));
  const list = rows.map(([name, help]) => `  ${name.padEnd(width)}  ${help}`).join('\n');
  print([summary, `Usage: ${usage}`, list, footer].filter(Boolean).join('\n\n'));
}

export function command<Set extends Flags>(
  definition: Help & {
    flags: Set;
    /** The flag whose value may also be given alone. */
    operand?: keyof Set & string;
    action(values: ValuesOf<Set>): Promise<void>;
  },
): Command {
  const { flags, operand } = definition;
  const usage = operand ? `[OPTIONS] [${flags[operand].placeholder}]` : '[OPTIONS]';
  return {
    summary: definition.summary,
    async run(path, args) {
      const values = parseFlags(flags, args, operand);
      if (values) await definition.action(values);
      else printHelp(definition, `${path} ${usage}`, describeFlags(flags));
    },
  };
}

export function group(definition: Help & { commands: Record<string, Command> }): Command {
  const commands = new Map(Object.entries(definition.commands));
  return {
    summary: definition.summary,
    async run(path, [name, ...args]) {
      if (name === '--help' || name === '-h') {
        const rows = [...commands].map(([name, { summary }]): [string, string] => [name, summary]);
        return printHelp(definition, `${path} COMMAND [OPTIONS]`, rows);
      }
      const chosen = commands.get(name);
      if (!chosen) {
        const problem = name ? `there is no command '${name}'` : 'a command is needed';
        throw new Error(`${problem}; try ${[...commands.keys()].join(' or ')}`);
      }
      await chosen.run(`${path} ${name}`, args);
    },
  };
}
