//! Lists the adapters, and opens devices on them.

use std::ffi::c_void;
use std::sync::LazyLock;

use pollster::block_on;
use wgpu::{Adapter, Backend, Backends, CooperativeScalarType, DeviceType, Features};

use crate::abi::{Object, Reporter, Text, invalid};
use crate::device::Gpu;

const BACKENDS: Backends = Backends::VULKAN.union(Backends::METAL);

const MATRIX_FEATURES: Features = Features::EXPERIMENTAL_COOPERATIVE_MATRIX
    .union(Features::SHADER_F16)
    .union(Features::SUBGROUP_BARRIER);

/// One instance serves the process: making one loads every driver, which is slow.
static INSTANCE: LazyLock<wgpu::Instance> = LazyLock::new(|| {
    // The default hook prints. This library has its own copy of `std`, so no other is affected.
    std::panic::set_hook(Box::new(|_| {}));
    wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: BACKENDS,
        flags: wgpu::InstanceFlags::DISCARD_HAL_LABELS,
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    })
});

#[repr(C)]
struct Abilities {
    buffer_bytes: u64,
    binding_bytes: u64,
    workgroup_bytes: u32,
    workgroup_threads: u32,
    subgroups: bool,
    timestamps: bool,
    matrix_units: bool,
}

#[repr(C)]
struct AdapterFacts<'a> {
    name: Text<'a>,
    driver: Text<'a>,
    driver_version: Text<'a>,
    backend: Text<'a>,
    kind: u8,
    abilities: Abilities,
    widest_subgroup: u32,
    matrix_sides: u32,
}

fn abilities_of(adapter: &Adapter) -> Abilities {
    let (limits, features) = (adapter.limits(), adapter.features());
    Abilities {
        buffer_bytes: limits.max_buffer_size,
        binding_bytes: limits.max_storage_buffer_binding_size,
        workgroup_bytes: limits.max_compute_workgroup_storage_size,
        workgroup_threads: (limits.max_compute_invocations_per_workgroup)
            .min(limits.max_compute_workgroup_size_x),
        subgroups: features.contains(Features::SUBGROUP),
        timestamps: features.contains(Features::TIMESTAMP_QUERY),
        matrix_units: features.contains(MATRIX_FEATURES),
    }
}

fn matrix_sides_of(adapter: &Adapter) -> u32 {
    (adapter.cooperative_matrix_properties().iter())
        .filter(|shape| shape.m_size == shape.n_size && shape.m_size == shape.k_size)
        .filter(|shape| shape.ab_type == CooperativeScalarType::F16)
        .filter(|shape| shape.cr_type == CooperativeScalarType::F32)
        .fold(0, |sides, shape| sides | shape.m_size)
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_wgpu_list_adapters(
    reporter: Reporter,
    to: *mut c_void,
    add: extern "C" fn(to: *mut c_void, adapter: Box<Object>, &AdapterFacts),
) {
    reporter.attempt(|| {
        for adapter in block_on(INSTANCE.enumerate_adapters(BACKENDS)) {
            let info = adapter.get_info();
            let backend = match info.backend {
                Backend::Metal => "Metal",
                _ => "Vulkan",
            };
            let facts = AdapterFacts {
                name: info.name.as_str().into(),
                driver: info.driver.as_str().into(),
                driver_version: info.driver_info.as_str().into(),
                backend: backend.into(),
                kind: match info.device_type {
                    DeviceType::DiscreteGpu => 0,
                    DeviceType::IntegratedGpu => 1,
                    DeviceType::Other | DeviceType::VirtualGpu => 2,
                    DeviceType::Cpu => 3,
                },
                abilities: abilities_of(&adapter),
                widest_subgroup: info.subgroup_max_size,
                matrix_sides: matrix_sides_of(&adapter),
            };
            add(to, Object::new(adapter), &facts);
        }
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_wgpu_open(
    reporter: Reporter,
    adapter: &Object,
    wanted: &Abilities,
) -> Option<Box<Object>> {
    reporter.attempt(|| {
        let adapter: &Adapter = adapter.get();
        let mut required_features = Features::empty();
        required_features.set(Features::SUBGROUP, wanted.subgroups);
        required_features.set(Features::TIMESTAMP_QUERY, wanted.timestamps);
        required_features.set(MATRIX_FEATURES, wanted.matrix_units);
        let descriptor = wgpu::DeviceDescriptor {
            // SAFETY: the only such feature is the matrices, which are checked before their use.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            required_features,
            required_limits: wgpu::Limits {
                max_buffer_size: wanted.buffer_bytes,
                max_storage_buffer_binding_size: wanted.binding_bytes,
                max_compute_workgroup_storage_size: wanted.workgroup_bytes,
                max_compute_invocations_per_workgroup: wanted.workgroup_threads,
                max_compute_workgroup_size_x: wanted.workgroup_threads,
                ..adapter.limits()
            },
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.request_device(&descriptor)).map_err(invalid)?;
        Ok(Object::new(Gpu::new(device, queue)))
    })
}
