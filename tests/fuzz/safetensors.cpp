// The input is a header and then its data. It is also tried as a whole file.
#include "io/safetensors.h"

#include "io/json.h"
#include "support.h"

namespace flashmoon::fuzz {
namespace {

/// Every tensor that a header gives must lie inside the file, and after the header.
void read(std::string_view file) {
  const std::span bytes = std::as_bytes(std::span(file));
  const int64_t start = io::SafetensorsHeader::size_from(bytes, std::ssize(bytes), "file");
  const io::SafetensorsHeader header(bytes, std::ssize(bytes), "file");
  const io::Json tensors = io::Json::parse(file.substr(8, start - 8));
  int64_t total = 0;
  for (const auto& entry : tensors.items()) {
    accepted([&] {
      const auto [layout, offset] = header.locate(entry.key());
      total += layout.bytes();
      check(offset >= start && offset + layout.bytes() <= std::ssize(bytes), "a tensor is outside");
      convert({bytes.data() + offset, layout.dtype, layout.shape}, DType::f64);
    });
  }
  check(total <= std::ssize(bytes) - start, "tensors overlap");
}

}  // namespace

void run(std::string_view input) {
  accepted([&] { read(input); });
  const std::string_view header = take_part(input);
  const std::uint64_t length = header.size();
  std::string file(reinterpret_cast<const char*>(&length), sizeof length);
  file.append(header).append(input);
  accepted([&] { read(file); });
}

}  // namespace flashmoon::fuzz
