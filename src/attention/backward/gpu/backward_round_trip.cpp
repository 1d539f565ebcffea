// The backward pass on a GPU for host tensors: upload, compute, read back.
#include "attention/backward/gpu/backward_plan.h"
#include "attention/gpu/transfer.h"

namespace flashmoon {
namespace attn {

ResidentBackward upload_backward(const gpu::Device& device, const HostBackward& call) {
  const auto room_for = [&](const Layout& gradient) {
    return device.alloc(gradient.dtype, gradient.shape);
  };
  ResidentBackward resident{upload_options(device, call),
                            {room_for(call.dq), room_for(call.dk), room_for(call.dv)},
                            upload(device, call.dout)};
  resident.q = upload(device, call.q);
  resident.k = upload(device, call.k);
  resident.v = upload(device, call.v);
  resident.out = upload(device, call.out);
  resident.lse = upload(device, call.lse.value());
  if (call.dlse) resident.dlse = upload(device, *call.dlse);
  if (call.dsinks) resident.dsinks = device.upload(*call.dsinks);
  resident.adds_to_sinks = call.adds_to_sinks;
  return resident;
}

Async<> run_backward_on_gpu(const gpu::Device& device, const HostBackward& call,
                            const Tuning& tuning) {
  if (needs_halving(call, device.limits().buffer_bytes, upload_bytes)) {
    for (const HostBackward& half : halves_of(call))
      co_await run_backward_on_gpu(device, half, tuning);
    co_return;
  }
  const ResidentBackward resident = upload_backward(device, call);
  if (gpu::wants_matrix_units(device, call.precision)) co_await check_backward_matrix_units(device);
  gpu::Plan plan{device};
  append_backward(plan, resident, tuning);
  plan.submit();
  co_await download(device, call.dq, resident.dq);
  co_await download(device, call.dk, resident.dk);
  co_await download(device, call.dv, resident.dv);
  if (call.dsinks && resident.dsinks) co_await download(device, *call.dsinks, *resident.dsinks);
}

}  // namespace attn

void attention_backward_into(const gpu::Device& device, const GradientViews& gradients,
                             const BackwardInputs& inputs, const AttentionOptions& options) {
  attn::run_backward_on_gpu(device, attn::validate_backward_on_host(gradients, inputs, options))
      .get();
}

Gradients attention_backward(const gpu::Device& device, const BackwardInputs& inputs,
                             const AttentionOptions& options) {
  Gradients gradients = attn::gradients_for(inputs, options);
  attention_backward_into(device, gradients.views(), inputs, options);
  return gradients;
}

}  // namespace flashmoon
