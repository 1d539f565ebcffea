// The terminal in raw mode, from a chat's start to its end. In its canonical mode it would cut a
// line that is pasted during a reply at 4095 bytes, or fewer.
import process from 'node:process';

const [CTRL_C, CTRL_Z] = ['\x03', '\x1a'];

export interface TerminalListener {
  onText(text: string): void;
  /** Whether it has dealt with Ctrl-C, which otherwise acts as SIGINT. */
  onInterrupt(): boolean;
  /** After Ctrl-Z and `fg`. */
  onResume(): void;
  onEnd(): void;
}

/** Also asks the terminal to mark pastes. */
function setRaw(raw: boolean): void {
  process.stdin.setRawMode(raw);
  if (process.env.TERM !== 'dumb') process.stdout.write(raw ? '\x1b[?2004h' : '\x1b[?2004l');
}

/** Gives the function that hands it back, as the end of the process does too. */
export function borrowTerminal(listener: TerminalListener): () => void {
  const giveBack = (): void => {
    process.off('exit', giveBack).off('SIGTERM', terminate);
    process.stdin.off('data', onData).pause();
    setRaw(false);
  };
  const die = (signal: NodeJS.Signals): void => {
    giveBack();
    process.kill(process.pid, signal);
  };
  const terminate = (): void => die('SIGTERM');

  const interrupt = (): void => {
    if (!listener.onInterrupt() && !process.emit('SIGINT')) die('SIGINT');
  };
  const suspend = (): void => {
    if (process.platform === 'win32') return;
    setRaw(false);
    // The whole group, as the terminal would: npx waits in it. This returns once it is continued.
    process.kill(0, 'SIGTSTP');
    setRaw(true);
    listener.onResume();
  };
  const onData = (data: string): void => {
    for (const part of data.split(new RegExp(`([${CTRL_C}${CTRL_Z}])`))) {
      if (part === CTRL_C) interrupt();
      else if (part === CTRL_Z) suspend();
      else if (part !== '') listener.onText(part);
    }
  };

  setRaw(true);
  process.on('exit', giveBack).on('SIGTERM', terminate);
  process.stdin.setEncoding('utf8').on('data', onData);
  process.stdin.on('end', () => listener.onEnd());
  return giveBack;
}
