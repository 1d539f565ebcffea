#include "text/tokenizer/unicode.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "core/message.h"
#include "io/utf8.h"

namespace flashmoon::text {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

constexpr auto kNfc = static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE);

void decompose(std::string_view text, CodePoints& points) {
  points.clear();
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    text.remove_prefix(utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                        std::ssize(text), &point));
    std::array<utf8proc_int32_t, 4> parts{};  // No canonical decomposition is longer.
    const auto count = utf8proc_decompose_char(point, parts.data(), parts.size(), kNfc, nullptr);
    points.insert(points.end(), parts.begin(), parts.begin() + count);
  }
}

// utf8proc_map would do all three steps, but it sorts a run of marks in quadratic time.
void sort_marks(CodePoints& points) {
  const auto order = [](utf8proc_int32_t point) {
    return utf8proc_get_property(point)->combining_class;
  };
  for (auto run = points.begin(); run != points.end();) {
    const auto end = std::ranges::find(run + 1, points.end(), 0, order);
    if (!std::ranges::is_sorted(run, end, {}, order)) std::ranges::stable_sort(run, end, {}, order);
    run = end;
  }
}

std::string_view compose_in_place(CodePoints& points) {
  points.push_back(0);  // Room for the terminator that utf8proc writes.
  const auto size = utf8proc_reencode(points.data(), std::ssize(points) - 1, kNfc);
  return {reinterpret_cast<const char*>(points.data()), static_cast<std::size_t>(size)};
}

// The patterns of real tokenizers take fewer than 64 steps for each byte of any text.
constexpr std::int64_t kStepsPerByte = 256;
constexpr std::uint32_t kMaxBacktrackingKiB = 64 << 10;

/// PCRE2's match limit restarts with every attempt and does not count scanning, so it would let a
/// pattern such as `a*b|a` take quadratic time. This is called before each item of the pattern.
struct WorkMeter {
  std::int64_t steps_left;
  std::int64_t position = 0;

  static int charge(pcre2_callout_block* block, void* self) {
    auto& meter = *static_cast<WorkMeter*>(self);
    const auto position = static_cast<std::int64_t>(block->current_position);
    meter.steps_left -= 1 + std::abs(position - meter.position);
    meter.position = position;
    return meter.steps_left < 0 ? PCRE2_ERROR_CALLOUT : 0;
  }
};

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

std::string describe(int status) {
  if (status == PCRE2_ERROR_CALLOUT) return concat("over ", kStepsPerByte, " steps for each byte");
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(status, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

}  // namespace

std::string to_nfc(std::string_view text) {
  const auto is_ascii = [](char byte) { return (byte & 0x80) == 0; };
  std::string normal;
  normal.reserve(text.size());
  CodePoints points;
  // ASCII is in NFC and joins nothing before it, but its last character may join what follows.
  for (auto done = text.begin(); done != text.end();) {
    auto start = std::find_if_not(done, text.end(), is_ascii);
    const auto end = std::find_if(start, text.end(), is_ascii);
    if (start != done) --start;
    decompose({start, end}, points);
    sort_marks(points);
    normal.append(done, start).append(compose_in_place(points));
    done = end;
  }
  return normal;
}

struct Regex::Compiled {
  Owned<pcre2_code> code;
};

Regex::Regex(std::string_view pattern) {
  int status = 0;
  PCRE2_SIZE offset = 0;
  Owned<pcre2_code> code(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                       PCRE2_UTF | PCRE2_AUTO_CALLOUT, &status, &offset, nullptr),
                         pcre2_code_free);
  if (!code) fail("the tokenizer's pattern is not valid: ", describe(status));
  pcre2_jit_compile(code.get(), PCRE2_JIT_COMPLETE);  // Where this fails, pcre2_match interprets.
  compiled_ = std::make_shared<const Compiled>(Compiled{std::move(code)});
}

void Regex::for_each_match(std::string_view text, const TextVisitor& visit) const {
  const Owned<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const Owned<pcre2_match_context> context(pcre2_match_context_create(nullptr),
                                           pcre2_match_context_free);
  require(match && context, "out of memory for the tokenizer's pattern");
  WorkMeter meter{.steps_left = kStepsPerByte * (std::int64_t{16} + std::ssize(text))};
  pcre2_set_callout(context.get(), WorkMeter::charge, &meter);
  pcre2_set_match_limit(context.get(), UINT32_MAX);
  pcre2_set_heap_limit(context.get(), kMaxBacktrackingKiB);

  const PCRE2_SIZE* range = pcre2_get_ovector_pointer(match.get());
  for (std::size_t from = 0; from < text.size();) {
    const int status =
        pcre2_match(compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                    from, PCRE2_NO_UTF_CHECK, match.get(), context.get());
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) {
      fail("the tokenizer's pattern needs too much work on a text of ", text.size(),
           " bytes: ", describe(status));
    }
    visit(text.substr(range[0], range[1] - range[0]));
    from = range[1];
    if (range[0] == from) from += io::first_character(text.substr(from)).size();
  }
}

}  // namespace flashmoon::text
