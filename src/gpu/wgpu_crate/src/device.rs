//! An open device: how its errors are caught, and the objects that it makes.

use std::num::NonZeroU64;
use std::sync::{Arc, OnceLock};

use pollster::block_on;
use wgpu::{BufferUsages, ErrorFilter};

use crate::abi::{Fault, Object, Outcome, Reporter, Slice, Text, invalid, without_panic};

pub struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    /// Why the device was lost.
    loss: Arc<OnceLock<String>>,
}

impl Gpu {
    pub fn new(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        let loss = Arc::new(OnceLock::new());
        let shared = loss.clone();
        device.set_device_lost_callback(move |_, reason| drop(shared.set(reason)));
        Self {
            device,
            queue,
            loss,
        }
    }

    /// Fails with the first error that `work` raises, however wgpu tells of it.
    fn checked<T>(&self, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let push = |filter| self.device.push_error_scope(filter);
        // A shader that the system's driver cannot compile is an internal error.
        let internal = push(ErrorFilter::Internal);
        let validation = push(ErrorFilter::Validation);
        let memory = push(ErrorFilter::OutOfMemory);
        let result = without_panic(work);
        let errors = [
            (Fault::OutOfMemory, block_on(memory.pop())),
            (Fault::Invalid, block_on(validation.pop())),
            (Fault::Invalid, block_on(internal.pop())),
        ];
        if let Some(reason) = self.loss.get() {
            return Err((Fault::Lost, reason.clone()));
        }
        let raised = errors
            .into_iter()
            .find_map(|(fault, error)| Some((fault, error?.to_string())));
        raised.map_or(result, Err)
    }
}

impl Reporter {
    pub fn on<T>(&self, gpu: &Object, work: impl FnOnce(&Gpu) -> Outcome<T>) -> Option<T> {
        self.attempt(|| {
            let gpu: &Gpu = gpu.get();
            gpu.checked(|| work(gpu))
        })
    }
}

#[repr(C)]
pub struct Range<'a> {
    pub buffer: &'a Object,
    pub offset: u64,
    pub bytes: u64,
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_wgpu_create_buffer(
    reporter: Reporter,
    gpu: &Object,
    bytes: u64,
    is_readback: bool,
) -> Option<Box<Object>> {
    let usage = if is_readback {
        BufferUsages::MAP_READ
    } else {
        BufferUsages::COPY_SRC
            | BufferUsages::STORAGE
            | BufferUsages::UNIFORM
            | BufferUsages::QUERY_RESOLVE
    };
    let descriptor = wgpu::BufferDescriptor {
        label: None,
        size: bytes,
        usage: usage | BufferUsages::COPY_DST,
        mapped_at_creation: false,
    };
    reporter.on(gpu, |gpu| {
        Ok(Object::new(gpu.device.create_buffer(&descriptor)))
    })
}

/// # Safety
/// A trusted shader must keep its indices in range, and end its loops.
#[unsafe(no_mangle)]
unsafe extern "C" fn flashmoon_wgpu_create_pipeline(
    reporter: Reporter,
    gpu: &Object,
    wgsl: Text,
    is_trusted: bool,
) -> Option<Box<Object>> {
    reporter.on(gpu, |Gpu { device, .. }| {
        let source = wgpu::ShaderModuleDescriptor {
            label: None,
            source: wgpu::ShaderSource::Wgsl(str::from_utf8(wgsl.get()).map_err(invalid)?.into()),
        };
        let module = if is_trusted {
            // SAFETY: as the caller has promised.
            unsafe {
                device.create_shader_module_trusted(source, wgpu::ShaderRuntimeChecks::unchecked())
            }
        } else {
            device.create_shader_module(source)
        };
        let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &module,
            entry_point: Some("main"),
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Ok(Object::new(pipeline))
    })
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_wgpu_create_bind_group(
    reporter: Reporter,
    gpu: &Object,
    pipeline: &Object,
    ranges: Slice<Range>,
) -> Option<Box<Object>> {
    reporter.on(gpu, |gpu| {
        let pipeline: &wgpu::ComputePipeline = pipeline.get();
        let entries: Vec<_> = (ranges.get().iter().zip(0..))
            .map(|(range, binding)| wgpu::BindGroupEntry {
                binding,
                resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding {
                    buffer: range.buffer.get(),
                    offset: range.offset,
                    size: NonZeroU64::new(range.bytes),
                }),
            })
            .collect();
        let descriptor = wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &entries,
        };
        Ok(Object::new(gpu.device.create_bind_group(&descriptor)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_wgpu_destroy(reporter: Reporter, gpu: &Object) {
    reporter.attempt(|| {
        gpu.get::<Gpu>().device.destroy();
        Ok(())
    });
}
