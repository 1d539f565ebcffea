#include "llm/executor.h"

#include <algorithm>

namespace flashmoon::llm {
namespace {

// Room grows by half, in multiples of this many pages.
constexpr int64_t kPagesAtOnce = 4;
// GEMV takes this many rows for one reading of the weights, and no tile of GEMM has fewer than
// this.
constexpr int64_t kGemvRows = 8;
constexpr int64_t kGemmRows = 32;
// A CPU's programs are quickly made.
constexpr std::size_t kProgramsOnCpu = 3;
constexpr std::size_t kProgramsOnGpu = 64;
constexpr int64_t kReportWidth = 2 * (1 + ops::kMaxAlternatives);

std::optional<Operand> all_but(std::span<const Token> suppressed, const Network& network) {
  if (suppressed.empty()) return std::nullopt;
  Tensor allowed(DType::boolean, {network.config.vocabulary});
  const std::span<bool> flags = allowed.values<bool>();
  std::ranges::fill(flags, true);
  for (const Token token : suppressed) flags[token] = false;
  return network.backend->upload(allowed);
}

int64_t grown(int64_t pages, int64_t needed, int64_t most) {
  return std::min(round_up(std::max(needed, pages * 3 / 2), kPagesAtOnce), most);
}

std::vector<Rows> all_rows(const Batch& batch) {
  std::vector<Rows> rows;
  rows.reserve(batch.entries.size());
  for (const Batch::Entry& entry : batch.entries) rows.push_back({&entry, entry.positions});
  return rows;
}

std::vector<Rows> choosing_rows(const Batch& batch) {
  if (batch.kind == Batch::Kind::writing) return all_rows(batch);
  std::vector<Rows> last_rows;
  for (int64_t rows = 0; const Batch::Entry& entry : batch.entries) {
    const int64_t end = entry.positions.end;
    rows += entry.positions.size();
    if (entry.rule) last_rows.push_back({&entry, {end - 1, end}, rows - 1});
  }
  return last_rows;
}

/// `alternatives` has the number that each row asked for.
Async<std::vector<Chosen>> read_choices(PendingRead read, std::vector<int> alternatives) {
  const Tensor report = convert(co_await read(), DType::f32);
  std::vector<Chosen> choices;
  for (const float* row = report.values<float>().data(); const int count : alternatives) {
    const auto pair = [&](int64_t index) {
      return TokenLogprob{static_cast<Token>(row[2 * index + 1]), row[2 * index]};
    };
    Chosen& chosen = choices.emplace_back(Chosen{pair(0)});
    for (int index = 1; index <= count && pair(index).token >= 0; ++index) {
      chosen.alternatives.push_back(pair(index));
    }
    row += kReportWidth;
  }
  co_return choices;
}

}  // namespace

Batch::Entry lone_entry(const Config& config, std::vector<Page> pages, Range positions,
                        int64_t length) {
  Batch::Entry entry{.positions = positions, .pages = std::move(pages)};
  entry.is_long = length > config.short_text().value_or(length);
  if (config.window_left) entry.window_pages = entry.pages;
  if (config.is_recurrent()) entry.saved_states[positions.end] = entry.pages.front();
  if (config.is_recurrent() && positions.begin > 0) entry.state = entry.pages.front();
  return entry;
}

Executor::Executor(const Network& network, const Sizing& sizing, std::span<const Token> suppressed)
    : network_(network),
      backend_(*network.backend),
      sizing_(sizing),
      biases_(backend_.alloc(DType::i32, {sizing.slots, 2 * ops::kMaxBiases})),
      allowed_(all_but(suppressed, network)),
      written_(network, sizing.write_rows),
      report_(alloc_rows(network, sizing.write_rows, kReportWidth)) {}

Async<> Executor::begin(const Batch& batch) {
  co_await take_in(batch);
  const bool reads = batch.kind == Batch::Kind::reading;
  const std::vector<Rows> choosing = choosing_rows(batch);
  if (reads) run(Stage::caching, all_rows(batch));
  if (!choosing.empty()) run(reads ? Stage::finishing : Stage::whole, choosing, batch.has_masks());
}

PendingChoices Executor::end(const Batch& batch, std::span<const std::uint32_t> masks) {
  if (batch.has_masks()) {
    const Operand rows = masks_.value().slice(0, 0, std::ssize(masks) / masks_.value().shape[1]);
    backend_.write(rows, {masks.data(), DType::i32, rows.shape});
    backend_.run(programs_.front().sampling.value());
  }
  std::vector<int> alternatives;
  for (const Rows& rows : choosing_rows(batch)) {
    alternatives.insert(alternatives.end(), rows.positions.size(),
                        rows.entry->rule.value().alternatives);
  }
  // Even without a token, the read tells when the step is done.
  const PendingRead read =
      backend_.start_read(report_.slice(0, 0, std::max<int64_t>(std::ssize(alternatives), 1)));
  return [read, alternatives] { return read_choices(read, alternatives); };
}

Async<std::vector<Step>> Executor::steps_for(const Batch& batch) {
  co_await take_in(batch);
  const std::vector<Rows> rows = all_rows(batch);
  const BatchShape shape = shape_of(Stage::whole, rows, false);
  describe(shape, rows);
  std::vector<Step> steps = steps_of(Stage::whole, shape);
  steps.pop_back();
  co_return steps;
}

Async<> Executor::take_in(const Batch& batch) {
  co_await make_room(batch);
  for (const Batch::Entry& entry : batch.entries) {
    const auto write = [&](const Operand& slots, int64_t first, const void* words, int64_t count) {
      if (count == 0) return;
      backend_.write(slots.slice(0, entry.slot, entry.slot + 1).slice(1, first, first + count),
                     {words, DType::i32, {1, count}});
    };
    write(cache_.tokens, entry.first_new, entry.new_tokens.data(), std::ssize(entry.new_tokens));
    write(biases_, 0, entry.biases.data(), 2 * std::ssize(entry.biases));
  }
}

Async<> Executor::make_room(const Batch& batch) {
  int64_t pages = 0;
  int64_t annexes = 0;
  int64_t slot_pages = 0;
  for (const Batch::Entry& entry : batch.entries) {
    pages = std::max<int64_t>(pages, std::ranges::max(entry.pages) + 1);
    slot_pages = std::max<int64_t>(slot_pages, std::ssize(entry.pages));
    for (const Annex annex : entry.window_pages) annexes = std::max<int64_t>(annexes, annex + 1);
    for (const auto& [tokens, annex] : entry.saved_states) {
      annexes = std::max<int64_t>(annexes, annex + 1);
    }
  }
  if (pages <= pages_ && annexes <= annexes_ && slot_pages <= slot_pages_) co_return;
  if (pages_ == 0 && sizing_.precision == Precision::fast) co_await backend_.check_fast_kernels();
  // The programs are bound to the old memory, and would keep it alive.
  programs_.clear();
  if (slot_pages > slot_pages_) {
    slot_pages_ = grown(slot_pages_, slot_pages, ceil_div(sizing_.context, kPageTokens));
    grow_slots(cache_, network_, sizing_.slots, slot_pages_ * kPageTokens);
    const int64_t rows = std::max(sizing_.read_rows, sizing_.write_rows);
    const int64_t sequences = std::min(rows, ceil_power_of_two(sizing_.slots));
    const BatchShape largest{rows, sequences, true, slot_pages_, window_pages(rows)};
    words_ = backend_.alloc(DType::i32, {largest.words()});
  }
  if (pages <= pages_ && annexes <= annexes_) co_return;
  if (pages > pages_) pages_ = grown(pages_, pages, sizing_.pages);
  if (annexes > annexes_) annexes_ = grown(annexes_, annexes, std::max(sizing_.annexes, annexes));
  co_await grow_pool(cache_, network_, sizing_.kv, pages_, annexes_);
}

/// The most that this many rows of a sequence see in a sliding layer.
int64_t Executor::window_pages(int64_t rows) const {
  if (!sizing_.window_left) return 0;
  return std::min(ceil_div(*sizing_.window_left + rows - 1, kPageTokens) + 1, slot_pages_);
}

BatchShape Executor::shape_of(Stage stage, std::span<const Rows> sequences, bool pads) const {
  BatchShape shape{.sequences = std::ssize(sequences), .pages = slot_pages_};
  for (const Rows& rows : sequences) shape.rows += rows.positions.size();
  shape.is_packed = shape.rows > shape.sequences;
  shape.window_pages = window_pages(shape.rows);
  if (!pads) return shape;
  const bool reads = stage == Stage::caching;
  // Attention splits its work for the longest sequence that the table could hold.
  if (stage == Stage::whole) {
    int64_t pages = kPagesAtOnce;
    for (const Rows& rows : sequences)
      pages = std::max(pages, ceil_div(rows.positions.end, kPageTokens));
    shape.pages = std::min(ceil_power_of_two(pages), slot_pages_);
  }
  // Prompts keep to GEMM, which spares compiling GEMV for each length that is short.
  shape.is_packed |= reads;
  const int64_t rows = reads || shape.rows > kGemmRows ? round_up(shape.rows, kGemmRows)
                       : shape.rows > kGemvRows        ? round_up(shape.rows, kGemvRows)
                                                       : ceil_power_of_two(shape.rows);
  shape.rows = std::min(rows, reads ? sizing_.read_rows : sizing_.write_rows);
  shape.sequences =
      shape.is_packed ? std::min(ceil_power_of_two(shape.sequences), sizing_.slots) : shape.rows;
  shape.window_pages = std::min(window_pages(shape.is_packed ? shape.rows : 1), shape.pages);
  return shape;
}

void Executor::describe(const BatchShape& shape, std::span<const Rows> sequences) const {
  const std::vector<std::int32_t> words =
      words_for(shape, sequences, cache_.tokens.shape[1], network_.config);
  backend_.write(words_.slice(0, 0, shape.words()), {words.data(), {shape.words()}});
}

void Executor::run(Stage stage, std::span<const Rows> sequences, bool has_masks) {
  const BatchShape shape = shape_of(stage, sequences, backend_.device().has_value());
  const Program& program = program_for(stage, shape, has_masks);
  describe(shape, sequences);
  backend_.run(program);
}

const Program& Executor::program_for(Stage stage, const BatchShape& shape, bool has_masks) {
  const auto kept = std::ranges::find_if(programs_, [&](const Compiled& each) {
    return each.stage == stage && each.shape == shape && each.sampling.has_value() == has_masks;
  });
  if (kept != programs_.end()) {
    programs_.splice(programs_.begin(), programs_, kept);
    return kept->program;
  }
  if (stage == Stage::caching && (!read_ || read_->rows() < shape.rows)) {
    std::erase_if(programs_, [](const Compiled& each) { return each.stage != Stage::whole; });
    read_.emplace(network_, std::min(ceil_power_of_two(shape.rows), sizing_.read_rows));
  }
  std::vector<Step> steps = steps_of(stage, shape);
  std::optional<Program> sampling;
  if (has_masks) {
    sampling = with_masks(std::move(steps.back()));
    steps.pop_back();
  }
  programs_.push_front(
      {stage, shape, backend_.compile(std::move(steps), scratch_), std::move(sampling)});
  if (programs_.size() > (backend_.device() ? kProgramsOnGpu : kProgramsOnCpu))
    programs_.pop_back();
  return programs_.front().program;
}

Program Executor::with_masks(Step sampling) {
  const int64_t words = ops::mask_words(network_.config.vocabulary);
  if (!masks_) masks_ = backend_.alloc(DType::i32, {sizing_.write_rows, words});
  std::get<ops::SampleRows>(sampling.op).masks = masks_;
  return backend_.compile({std::move(sampling)}, scratch_);
}

/// The last of them samples, if any does.
std::vector<Step> Executor::steps_of(Stage stage, const BatchShape& shape) {
  const BatchTensors batch(shape, words_);
  const Activations& activations = stage == Stage::caching ? read_.value() : written_;
  Decoder decoder{network_, cache_, batch, activations, sizing_.precision};
  stage == Stage::finishing ? decoder.add_gathering(read_.value()) : decoder.add_caching();
  if (stage == Stage::caching) return std::move(decoder.steps);

  if (!logits_ || logits_->shape[0] < shape.rows) {
    const int64_t rows = std::min(ceil_power_of_two(shape.rows), sizing_.write_rows);
    logits_ = alloc_rows(network_, rows, network_.config.vocabulary);
  }
  const Operand logits = logits_->slice(0, 0, shape.rows);
  decoder.add_finishing(logits);
  decoder.steps.push_back(
      {"sampling", ops::SampleRows{cache_.tokens, logits, batch.rules,
                                   report_.slice(0, 0, shape.rows), biases_, allowed_}});
  return std::move(decoder.steps);
}

}  // namespace flashmoon::llm
