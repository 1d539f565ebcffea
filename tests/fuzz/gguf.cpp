// The input is a file.
#include "io/gguf.h"

#include "support.h"

namespace flashmoon::fuzz {

/// A header comes from exactly the prefixes that hold it, and its tensors start after it.
void run(std::string_view input) {
  const auto parse = [&](std::size_t bytes) {
    return io::GgufHeader::parse(std::as_bytes(std::span(input).first(bytes)), std::ssize(input),
                                 "file");
  };
  std::optional<io::GgufHeader> header;
  accepted([&] { check(!parse(input.size() / 2) || parse(input.size()), "more bytes spoil it"); });
  if (!accepted([&] { header = parse(input.size()); })) return;
  check(header.has_value(), "the whole file is not enough");
  if (!header) return;
  check(!parse(header->bytes() - 1), "part of a header is enough");
  check_message(io::excerpt_of(header->metadata()));
  for (const auto& [name, tensor] : header->tensors()) {
    std::int64_t elements = 1;
    for (const std::int64_t axis : tensor.shape) elements *= axis;
    check(tensor.offset >= header->bytes() && elements >= 0 && elements >> 48 == 0,
          "a tensor is outside");
  }
}

}  // namespace flashmoon::fuzz
