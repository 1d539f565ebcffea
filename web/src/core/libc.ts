// What Emscripten's libc imports: memory, clocks, randomness, and the calendar for templates' dates.
import { bytesAt, growTo } from './heap.js';

const REALTIME_CLOCK = 0;
const MS_PER_DAY = 86_400_000;

/** The numbers of a `struct tm`. */
function calendarFields(date: Date): number[] {
  const [year, month, day] = [date.getFullYear(), date.getMonth(), date.getDate()];
  const dayOfYear = (Date.UTC(year, month, day) - Date.UTC(year, 0, 1)) / MS_PER_DAY;
  const time = [date.getSeconds(), date.getMinutes(), date.getHours()];
  const utcOffset = -60 * date.getTimezoneOffset();
  return [...time, day, month, year - 1900, date.getDay(), dayOfYear, 0, utcOffset];
}

export function libcImports(memory: WebAssembly.Memory): WebAssembly.Imports {
  const store = (address: number, { buffer, byteLength }: Int32Array | BigInt64Array): void =>
    bytesAt(memory, address, byteLength).set(new Uint8Array(buffer));
  return {
    env: {
      memory,
      emscripten_resize_heap: (size: number) => growTo(memory, size),
      emscripten_get_now: () => performance.now(),
      _tzset_js: () => {},
      _localtime_js: (seconds: bigint, result: number) =>
        store(result, Int32Array.from(calendarFields(new Date(Number(seconds) * 1000)))),
      _abort_js: () => {
        throw new WebAssembly.RuntimeError('abort');
      },
    },
    wasi_snapshot_preview1: {
      clock_time_get: (clock: number, _precision: bigint, result: number) => {
        const ms = clock === REALTIME_CLOCK ? Date.now() : performance.now();
        store(result, BigInt64Array.of(BigInt(Math.round(ms * 1e6))));
        return 0;
      },
      // getRandomValues refuses shared memory, hence the copy.
      random_get: (address: number, size: number) => {
        bytesAt(memory, address, size).set(crypto.getRandomValues(new Uint8Array(size)));
        return 0;
      },
    },
  };
}
