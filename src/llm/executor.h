// Runs batches on a backend. It owns the memory that they need, and the programs compiled on that.
//
// On a GPU, compiling a model's layers takes longer than running them. So a batch is padded to one
// of a few shapes, whose programs are kept; a step then writes a few words and encodes a list.
#pragma once

#include <list>

#include "llm/decoder.h"
#include "llm/sizing.h"

namespace flashmoon::llm {

/// A chosen token, or -1 if the logits were not finite.
struct Chosen : TokenLogprob {
  std::vector<TokenLogprob> alternatives{};
};

/// Waits for a step. It gives a token for each row that has one, in the order of the batch.
using PendingChoices = std::function<Async<std::vector<Chosen>>()>;

/// For a text that has the cache to itself: these rows of it, when the whole has `length` tokens.
Batch::Entry lone_entry(const Config& config, std::vector<Page> pages, Range positions,
                        int64_t length);

class Executor {
 public:
  /// The network must outlive it. The `suppressed` tokens are never chosen.
  Executor(const Network& network, const Sizing& sizing, std::span<const Token> suppressed = {});

  /// These two queue the batch behind those before it. If one throws, the executor is of no more
  /// use. Only sampling waits for `end`, so a GPU can compute the logits while the host is still
  /// working out `masks`: one for each masked row that gives a token, in order.
  Async<> begin(const Batch& batch);
  PendingChoices end(const Batch& batch, std::span<const std::uint32_t> masks = {});

  /// Readies a batch that writes, and lists its steps up to the logits, to be run one by one.
  Async<std::vector<Step>> steps_for(const Batch& batch);

  const Cache& cache() const { return cache_; }
  int64_t pages() const { return pages_; }
  int64_t annexes() const { return annexes_; }

 private:
  /// A batch that reads is cached, and then the rows that give a token are finished. That spares
  /// the others most of the last layer. A batch that writes goes the whole way at once.
  enum class Stage : std::uint8_t { caching, finishing, whole };

  struct Compiled {
    Stage stage;
    BatchShape shape;
    Program program;
    /// For a batch with masks, the last step is a program of its own.
    std::optional<Program> sampling{};
  };

  Async<> take_in(const Batch& batch);
  Async<> make_room(const Batch& batch);
  int64_t window_pages(int64_t rows) const;
  BatchShape shape_of(Stage stage, std::span<const Rows> sequences, bool pads) const;
  void describe(const BatchShape& shape, std::span<const Rows> sequences) const;
  void run(Stage stage, std::span<const Rows> sequences, bool has_masks = false);
  const Program& program_for(Stage stage, const BatchShape& shape, bool has_masks);
  Program with_masks(Step sampling);
  std::vector<Step> steps_of(Stage stage, const BatchShape& shape);

  const Network& network_;
  const Backend& backend_;
  Sizing sizing_;
  /// The room so far: in the pools, and in each slot.
  int64_t pages_ = 0;
  int64_t annexes_ = 0;
  int64_t slot_pages_ = 0;
  Cache cache_;
  Operand words_;
  Operand biases_;
  std::optional<Operand> allowed_;
  std::optional<Operand> masks_;
  /// These two grow with the largest batch.
  std::optional<Activations> read_;
  std::optional<Operand> logits_;
  Activations written_;
  Operand report_;
  gpu::ScratchMemory scratch_{};
  /// The latest used comes first.
  std::list<Compiled> programs_;
};

}  // namespace flashmoon::llm
