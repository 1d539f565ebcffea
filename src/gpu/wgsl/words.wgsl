// A binding for read_elements.wgsl, which several tensors may share.
@group(0) @binding(SLOT) var<storage, read> words_SLOT: array<u32>;
