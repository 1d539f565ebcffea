// Finds WebGPU in this host, and opens a device with all that its adapter offers.
import { hasNodeApi, importUnbundled } from '../core/host.js';
import { lazily } from '../core/lazy.js';
import { FlashmoonError, messageOf } from '../error.js';
import { DAWN_FLAGS, MATRIX_FEATURES, adapterInfoByDevice } from './matrix-units.js';

export interface AdapterInfo {
  name: string;
  kind: 'discrete' | 'integrated' | 'other' | 'software';
}

export type DeviceChoice = 'auto' | 'cpu' | 'gpu';

const LIMITS = [
  'maxBufferSize',
  'maxStorageBufferBindingSize',
  'maxComputeWorkgroupStorageSize',
  'maxComputeInvocationsPerWorkgroup',
  'maxComputeWorkgroupSizeX',
] as const;

/** Dawn's devices die with the object from `create`, so it is kept for good. */
const loadDawn = lazily(async () => {
  const dawn = (await importUnbundled('webgpu')) as { create(flags: string[]): GPU };
  return dawn.create(DAWN_FLAGS);
});

async function findWebGpu(): Promise<GPU> {
  if (globalThis.navigator?.gpu) return navigator.gpu;
  if (!hasNodeApi) throw new FlashmoonError('no-gpu', 'this browser offers the page no WebGPU');
  return loadDawn().catch((error: NodeJS.ErrnoException) => {
    const cause = error.code === 'ERR_MODULE_NOT_FOUND' ? 'is not installed' : `failed: ${error}`;
    throw new FlashmoonError('no-gpu', `WebGPU needs the npm package webgpu here, which ${cause}`);
  });
}

/** WebGPU does not say whether a GPU is discrete, but its vendor mostly does. */
export function describeAdapter(info: Partial<GPUAdapterInfo> = {}): AdapterInfo {
  const { vendor = '', architecture = '', device = '', description = '' } = info;
  const all = [vendor, architecture, device, description].join(' ');
  // Each host fills in other fields, and some give the device as a number.
  const model = /^(0x\w+|\d*)$/.test(device) ? '' : device.replace(/-$/, '');
  const name = model || description || `${vendor} ${architecture}`.trim() || 'unnamed';
  if (info.isFallbackAdapter || /llvmpipe|swiftshader|software|basic render/i.test(all)) {
    return { name, kind: 'software' };
  }
  if (/nvidia/i.test(all)) return { name, kind: 'discrete' };
  return { name, kind: /intel|apple|qualcomm|\barm\b/i.test(all) ? 'integrated' : 'other' };
}

export function checkChoice(choice: unknown, alternatives = "'auto', 'cpu' or 'gpu'"): void {
  if (choice === 'auto' || choice === 'cpu' || choice === 'gpu') return;
  throw new FlashmoonError('invalid', `device must be ${alternatives}, not '${String(choice)}'`);
}

/** `auto` refuses a software adapter, since wasm SIMD is faster. */
export async function requestDevice(choice: 'auto' | 'gpu'): Promise<GPUDevice> {
  const adapter = await (
    await findWebGpu()
  ).requestAdapter({ powerPreference: 'high-performance' });
  if (!adapter) throw new FlashmoonError('no-gpu', 'WebGPU found no GPU');
  if (choice === 'auto' && describeAdapter(adapter.info).kind === 'software') {
    throw new FlashmoonError('no-gpu', 'the only GPU is emulated in software');
  }
  const features: GPUFeatureName[][] = [MATRIX_FEATURES, ['subgroups']];
  try {
    const device = await adapter.requestDevice({
      requiredFeatures: features.find((set) => set.every((name) => adapter.features.has(name))),
      requiredLimits: Object.fromEntries(LIMITS.map((name) => [name, adapter.limits[name]])),
    });
    adapterInfoByDevice.set(device, adapter.info);
    return device;
  } catch (error) {
    throw new FlashmoonError('no-gpu', `the GPU did not open: ${messageOf(error)}`);
  }
}
