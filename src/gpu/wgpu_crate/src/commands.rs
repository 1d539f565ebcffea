//! The queue: writing, submitting, waiting and reading.

use std::sync::mpsc;
use std::time::Duration;

use wgpu::{CommandEncoder, PollError, PollType, QuerySet};

use crate::abi::{Fault, Object, Reporter, Slice, invalid};
use crate::device::{Gpu, Range};

#[repr(C)]
struct Dispatch<'a> {
    pipeline: &'a Object,
    bind_group: &'a Object,
    grid: [u32; 3],
}

#[repr(C)]
struct Copy<'a> {
    from: Range<'a>,
    to: &'a Object,
    to_offset: u64,
}

#[repr(C)]
struct Step<'a> {
    dispatch: Option<&'a Dispatch<'a>>,
    copy: Option<&'a Copy<'a>>,
}

fn encode_copy(encoder: &mut CommandEncoder, copy: &Copy) {
    let (from, to) = (&copy.from, copy.to.get());
    encoder.copy_buffer_to_buffer(
        from.buffer.get(),
        from.offset,
        to,
        copy.to_offset,
        from.bytes,
    );
}

/// With `timer`, the pass's start and end are written at that index and the next.
fn encode_pass(encoder: &mut CommandEncoder, steps: &[Step], timer: Option<(&QuerySet, u32)>) {
    let timestamp_writes = timer.map(|(query_set, index)| wgpu::ComputePassTimestampWrites {
        query_set,
        beginning_of_pass_write_index: Some(index),
        end_of_pass_write_index: Some(index + 1),
    });
    let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
        label: None,
        timestamp_writes,
    });
    for dispatch in steps.iter().filter_map(|step| step.dispatch) {
        let [x, y, z] = dispatch.grid;
        pass.set_pipeline(dispatch.pipeline.get());
        pass.set_bind_group(0, dispatch.bind_group.get::<wgpu::BindGroup>(), &[]);
        pass.dispatch_workgroups(x, y, z);
    }
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_wgpu_submit(
    reporter: Reporter,
    gpu: &Object,
    steps: Slice<Step>,
    ticks: Option<&Object>,
) -> Option<Box<Object>> {
    let commands = reporter.on(gpu, |Gpu { device, .. }| {
        let mut encoder = device.create_command_encoder(&Default::default());
        let queries = ticks.map(|_| {
            device.create_query_set(&wgpu::QuerySetDescriptor {
                label: None,
                ty: wgpu::QueryType::Timestamp,
                count: wgpu::QUERY_SET_MAX_QUERIES,
            })
        });
        let share_a_pass =
            |a: &Step, b: &Step| ticks.is_none() && a.dispatch.is_some() && b.dispatch.is_some();
        let mut stamps = 0;
        for run in steps.get().chunk_by(share_a_pass) {
            if let Some(copy) = run[0].copy {
                encode_copy(&mut encoder, copy);
            } else {
                encode_pass(&mut encoder, run, queries.as_ref().map(|set| (set, stamps)));
                stamps += 2;
            }
        }
        if let Some((queries, ticks)) = queries.as_ref().zip(ticks) {
            encoder.resolve_query_set(queries, 0..stamps, ticks.get(), 0);
        }
        Ok(encoder.finish())
    })?;
    reporter.on(gpu, |gpu| {
        let submission = gpu.queue.submit([commands]);
        submission
            .map(Object::new)
            .ok_or_else(|| invalid("the queue refused it"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_wgpu_write(
    reporter: Reporter,
    gpu: &Object,
    buffer: &Object,
    offset: u64,
    bytes: Slice<u8>,
) {
    reporter.on(gpu, |gpu| {
        gpu.queue.write_buffer(buffer.get(), offset, bytes.get());
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_wgpu_wait(
    reporter: Reporter,
    gpu: &Object,
    submission: &Object,
    seconds: f64,
) {
    reporter.on(gpu, |gpu| {
        let wait = PollType::Wait {
            submission_index: Some(submission.get::<wgpu::SubmissionIndex>().clone()),
            timeout: Some(Duration::try_from_secs_f64(seconds).map_err(invalid)?),
        };
        gpu.device.poll(wait).map_err(|error| match error {
            PollError::Timeout => (Fault::Timeout, error.to_string()),
            _ => invalid(error),
        })
    });
}

/// # Safety
/// `to` must have room for `from.bytes`.
#[unsafe(no_mangle)]
unsafe extern "C" fn flashmoon_wgpu_read(
    reporter: Reporter,
    gpu: &Object,
    from: &Range,
    to: *mut u8,
) {
    reporter.on(gpu, |gpu| {
        let buffer: &wgpu::Buffer = from.buffer.get();
        let (sender, mapping) = mpsc::channel();
        buffer.map_async(wgpu::MapMode::Read, .., move |result| {
            let _ = sender.send(result);
        });
        gpu.device.poll(PollType::Poll).map_err(invalid)?;
        mapping.try_recv().map_err(invalid)?.map_err(invalid)?;
        {
            let mapped = buffer.get_mapped_range(..).map_err(invalid)?;
            let bytes = &mapped[from.offset as usize..][..from.bytes as usize];
            // SAFETY: the caller has promised the room.
            unsafe { to.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        buffer.unmap();
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_wgpu_nanoseconds_per_tick(reporter: Reporter, gpu: &Object) -> f32 {
    let period = reporter.on(gpu, |gpu| Ok(gpu.queue.get_timestamp_period()));
    period.unwrap_or_default()
}
