// WebGPU's types, for the package's public declarations. TypeScript has its own only from version 6
// on, so these are whichever the user's program has, and plain labelled objects if it has none.

type InstanceOf<Name extends string> =
  typeof globalThis extends Record<Name, { prototype: infer Instance }>
    ? Instance
    : { readonly label: string };

export type GPUBuffer = InstanceOf<'GPUBuffer'>;
export type GPUCommandEncoder = InstanceOf<'GPUCommandEncoder'>;
export type GPUComputePassEncoder = InstanceOf<'GPUComputePassEncoder'>;
export type GPUDevice = InstanceOf<'GPUDevice'>;

export type Warn = (warning: string) => void;
