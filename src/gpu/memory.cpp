// Buffers, and moving bytes between them and the host.
#include <algorithm>
#include <cstring>

#include "core/layout.h"
#include "gpu/state.h"
#include "gpu/waiting.h"

namespace flashmoon::gpu {

using detail::Access;

namespace {

// Transfers go in pieces of this size, and at most two pieces of uploads are in flight.
constexpr int64_t kPieceBytes = int64_t{16} << 20;
// Larger readback buffers are freed after use; smaller ones serve again.
constexpr int64_t kKeptReadbackBytes = int64_t{1} << 20;

}  // namespace

struct detail::ReadbackState {
  std::shared_ptr<DeviceState> device;
  Buffer staging;  ///< Null once `bytes` is filled.
  std::uint64_t submission = 0;
  int64_t offset = 0;
  std::vector<std::byte> bytes;

  ReadbackState() = default;
  ReadbackState(const ReadbackState&) = delete;
  ReadbackState& operator=(const ReadbackState&) = delete;
  ~ReadbackState() { release(); }

  void release() {
    const Buffer used = std::exchange(staging, {});
    if (used.size() == 0 || used.size() > kKeptReadbackBytes) return;
    const std::scoped_lock lock(device->mutex);
    device->idle_readbacks.emplace(used.size(), used);
  }
};

std::int64_t Buffer::size() const { return state_ ? state_->size : 0; }

Buffer detail::DeviceState::create_buffer(int64_t bytes, BufferUse use) {
  require(bytes >= 0 && bytes <= limits.buffer_bytes, "a GPU buffer of ", bytes,
          " bytes is outside the device's range of 0 to ", limits.buffer_bytes);
  const int64_t padded = round_up(std::max<int64_t>(bytes, 1), 4);
  const Handle handle = with_driver([&](Driver& webgpu) {
    Handle created = webgpu.create_buffer(padded, use);
    ++statistics.buffers;
    return created;
  });
  ledger->live_bytes += padded;
  return Access::wrap<Buffer>(std::shared_ptr<const BufferState>(
      new BufferState{ledger, handle, bytes, padded}, [](const BufferState* buffer) {
        buffer->ledger->live_bytes -= buffer->padded_size;
        delete buffer;
      }));
}

BufferRange detail::DeviceState::range_of(std::string_view action, const Address& start,
                                          int64_t bytes) const {
  const auto& buffer = Access::state(start.buffer);
  require(buffer && buffer->ledger == ledger, action,
          ": the buffer does not belong to this device");
  require(start.offset >= 0 && bytes >= 0 && bytes <= buffer->padded_size - start.offset, action,
          ": ", bytes, " bytes at offset ", start.offset, " do not fit a buffer of ", buffer->size);
  return {buffer->handle.get(), start.offset, bytes};
}

Buffer Device::alloc(std::int64_t bytes) const {
  return state_->create_buffer(bytes, BufferUse::compute);
}

TensorView Device::alloc(DType dtype, const Shape& shape) const {
  return {alloc(Layout(dtype, shape).bytes()), dtype, shape};
}

Buffer Device::upload(std::span<const std::byte> bytes) const {
  const Buffer buffer = alloc(std::ssize(bytes));
  write(buffer, bytes);
  return buffer;
}

TensorView Device::upload(const flashmoon::TensorView& tensor) const {
  require(tensor.data != nullptr || tensor.elements() == 0, "upload: the tensor has no data");
  const TensorView resident = alloc(tensor.dtype, tensor.shape);
  if (tensor.is_contiguous()) {
    const auto bytes = static_cast<std::size_t>(resident.data.buffer.size());
    write(resident.data, {static_cast<const std::byte*>(tensor.data), bytes});
  } else {
    write(resident.data, convert(tensor, tensor.dtype).bytes());
  }
  return resident;
}

void Device::write(const Address& to, std::span<const std::byte> bytes) const {
  const int64_t size = std::ssize(bytes);
  void* buffer = state_->range_of("write", to, size).buffer;
  require(to.offset % 4 == 0 && (size % 4 == 0 || to.offset + size == to.buffer.size()),
          "write: offset ", to.offset, " and size ", size, " must be multiples of 4");
  state_->with_driver([&](Driver& driver) {
    const int64_t whole = round_down(size, 4);
    for (int64_t done = 0; done < whole; done += kPieceBytes) {
      const int64_t piece = std::min(kPieceBytes, whole - done);
      if (state_->staged_bytes + piece > 2 * kPieceBytes) sync();
      driver.write(buffer, to.offset + done, bytes.subspan(done, piece));
      state_->staged_bytes += piece;
    }
    if (whole < size) {
      std::array<std::byte, 4> last{};
      std::ranges::copy(bytes.subspan(whole), last.begin());
      driver.write(buffer, to.offset + whole, last);
    }
  });
}

Readback Device::start_read(const Address& from, std::int64_t bytes) const {
  state_->range_of("read", from, bytes);
  auto readback = std::make_shared<detail::ReadbackState>();
  readback->device = state_;
  readback->offset = from.offset % 4;
  readback->bytes.resize(bytes);
  const BufferRange words =
      state_->range_of("read", from + -readback->offset, round_up(readback->offset + bytes, 4));
  state_->with_driver([&](Driver& driver) {
    if (bytes == 0) return;
    const int64_t rounded = ceil_power_of_two(std::max<int64_t>(words.bytes, 256));
    const int64_t size =
        rounded <= std::min(kKeptReadbackBytes, limits().buffer_bytes) ? rounded : words.bytes;
    const auto idle = state_->idle_readbacks.extract(size);
    readback->staging = idle ? idle.mapped() : state_->create_buffer(size, BufferUse::readback);
    const Command copy = CopyCommand{words, Access::state(readback->staging)->handle.get(), 0};
    readback->submission = driver.submit({&copy, 1});
    ++state_->statistics.submits;
  });
  return Access::wrap<Readback>(std::move(readback));
}

std::span<const std::byte> Readback::wait() {
  require(state_ != nullptr, "wait: no read was started");
  state_->device->with_driver([&](Driver& driver) {
    if (const auto& staging = Access::state(state_->staging)) {
      driver.read(state_->submission, staging->handle.get(), state_->offset, state_->bytes);
      state_->release();
    }
  });
  return state_->bytes;
}

Async<std::span<const std::byte>> wait(Readback& readback) {
  const detail::ReadbackState& state = *Access::state(readback);
  if (const auto& staging = Access::state(state.staging)) {
    void* buffer = staging->handle.get();
    const auto until_readable = [&](Driver& driver) { return driver.until_readable(buffer); };
    co_await state.device->with_driver(until_readable);
  }
  co_return readback.wait();
}

Async<> read(const Device& device, const Address& from, std::span<std::byte> bytes) {
  const int64_t size = std::ssize(bytes);
  Access::state(device)->range_of("read", from, size);
  for (int64_t done = 0; done < size; done += kPieceBytes) {
    Readback piece = device.start_read(from + done, std::min(kPieceBytes, size - done));
    std::ranges::copy(co_await wait(piece), bytes.subspan(done).begin());
  }
}

Async<Tensor> download(const Device& device, const TensorView& tensor) {
  if (tensor.is_contiguous()) {
    Tensor host(tensor.dtype, tensor.shape);
    co_await read(device, tensor.data, host.bytes());
    co_return host;
  }
  const Range extent = byte_extent(tensor);
  const Address start = tensor.data + extent.begin;
  Access::state(device)->range_of("download", start, extent.size());
  std::vector<std::byte> bytes(extent.size());
  co_await read(device, start, bytes);
  co_return convert({bytes.data() - extent.begin, tensor.dtype, tensor.shape, tensor.strides},
                    tensor.dtype);
}

void Device::read(const Address& from, std::span<std::byte> bytes) const {
  gpu::read(*this, from, bytes).get();
}

Tensor Device::download(const TensorView& tensor) const {
  return gpu::download(*this, tensor).get();
}

}  // namespace flashmoon::gpu
