// Dawn's experimental subgroup matrices, which reach tensor cores and their like.

export const MATRIX_FEATURES = [
  'chromium-experimental-subgroup-matrix',
  'shader-f16',
  'subgroups',
] as GPUFeatureName[];

const DAWN_TOGGLES = [
  // Without these, Dawn offers no matrices, or none on NVIDIA's GPUs.
  'allow_unsafe_apis',
  'vulkan_enable_f16_on_nvidia',
  'use_vulkan_memory_model',
  // Checks take a third of the matrix kernels' time, and Dawn drops them for all shaders or none.
  // Ours hold every index in range, never divide by 0, and write workgroup memory before reading it.
  'disable_robustness',
  'disable_polyfills_on_integer_div_and_mod',
  'disable_workgroup_init',
];

/** For the Dawn that flashmoon starts under Node, whose devices run no shaders but its own. */
export const DAWN_FLAGS = [`enable-dawn-features=${DAWN_TOGGLES.join(',')}`];

/** As in src/gpu/matrix_units.h. */
export interface MatrixUnits {
  side: number;
  subgroupWidth: number;
}

interface MatrixInfo extends GPUAdapterInfo {
  subgroupMatrixConfigs?: Iterable<
    Record<'componentType' | 'resultComponentType', string> & Record<'M' | 'N' | 'K', number>
  >;
}

/** Under Node, only an adapter lists its matrices, and its devices do not. */
export const adapterInfoByDevice = new WeakMap<GPUDevice, GPUAdapterInfo>();

export function matrixUnitsOf(device: GPUDevice): MatrixUnits | undefined {
  if (!MATRIX_FEATURES.every((feature) => device.features.has(feature))) return undefined;
  const info: MatrixInfo = adapterInfoByDevice.get(device) ?? device.adapterInfo;
  const shapes = [...(info.subgroupMatrixConfigs ?? [])].filter(
    (shape) => shape.componentType === 'f16' && shape.resultComponentType === 'f32',
  );
  const side = [16, 8].find((n) => shapes.some(({ M, N, K }) => M === n && N === n && K === n));
  return side && info.subgroupMaxSize ? { side, subgroupWidth: info.subgroupMaxSize } : undefined;
}
