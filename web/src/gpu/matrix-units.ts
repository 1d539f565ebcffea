// Dawn's experimental subgroup matrices, which reach tensor cores and their like.

export const MATRIX_FEATURES = [
  'chromium-experimental-subgroup-matrix',
  'shader-f16',
  'subgroups',
] as GPUFeatureName[];

/** Without these, Dawn under Node offers no matrices, or none on NVIDIA's GPUs. */
export const DAWN_FLAGS = [
  'enable-dawn-features=allow_unsafe_apis,vulkan_enable_f16_on_nvidia,use_vulkan_memory_model',
];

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
