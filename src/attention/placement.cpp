#include "attention/placement.h"

#include "attention/checks.h"
#include "core/element.h"
#include "core/message.h"

namespace flashmoon::attn {
namespace {

int64_t integer_at(const TensorView& view, int64_t i0, int64_t i1 = 0) {
  return load_integer(address_of(view, i0, i1), view.dtype);
}

void check_offsets(std::string_view op, std::string_view name, const TensorView& offsets,
                   int64_t rows) {
  for (int64_t index = 0, last = 0; index < offsets.shape[0]; ++index) {
    const int64_t offset = integer_at(offsets, index);
    require(index > 0 || offset == 0, op, ": ", name, "[0] is ", offset, ", but must be 0");
    require(offset >= last && offset <= rows, op, ": ", name, "[", index, "] is ", offset,
            ", but must be from the one before, ", last, ", to the number of rows, ", rows);
    last = offset;
  }
}

}  // namespace

BatchSize check_placement(std::string_view op, const Placement<Layout>& placement, const Layout& q,
                          const Layout& k) {
  const auto& [q_lengths, q_offsets, kv_lengths, kv_offsets, page_table] = placement;
  Placement<Layout>::for_each_index(placement, [&](std::string_view name, const auto& tensor) {
    if (!tensor) return;
    require(tensor->dtype == DType::i32 || tensor->dtype == DType::i64, op, ": ", name, " is ",
            tensor->dtype, ", but must be i32 or i64");
  });
  const auto check_packed = [&](std::string_view name, const Layout& rows) {
    require(rows.shape[0] == 1, op, ": ", name, " needs the sequences end to end in a batch of 1",
            ", but they have the shape ", rows.shape);
  };
  BatchSize size{q.shape[0], k.shape[2]};
  if (q_offsets) {
    check_packed("q_offsets", q);
    require(q_offsets->shape.rank() == 1 && q_offsets->shape[0] > (q.shape[2] > 0 ? 1 : 0), op,
            ": q_offsets has shape ", q_offsets->shape, ", but must be [B + 1] for B sequences");
    size.sequences = q_offsets->shape[0] - 1;
  }
  if (page_table) {
    require(!kv_offsets, op, ": kv_offsets and page_table cannot both say where the keys are");
    require(page_table->shape.rank() == 2 && page_table->shape[0] == size.sequences, op,
            ": page_table has shape ", page_table->shape,
            ", but must be [B, P] with B = ", size.sequences);
    require(k.shape[0] > 0 && k.shape[2] > 0, op, ": the pool of pages ", k.shape, " is empty");
    require(page_table->shape[1] <= kMaxExtent / k.shape[2], op, ": ", page_table->shape[1],
            " pages of ", k.shape[2], " keys are more than 2^29");
    size.keys *= page_table->shape[1];
  } else if (kv_offsets) {
    check_packed("kv_offsets", k);
    check_shape(op, "kv_offsets", *kv_offsets, "[B + 1]", {size.sequences + 1});
  } else {
    require(k.shape[0] == size.sequences, op, ": batch sizes must be equal, but there are ",
            size.sequences, " sequences and the keys are ", k.shape);
  }
  if (q_lengths) check_shape(op, "q_lengths", *q_lengths, "[B]", {size.sequences});
  if (kv_lengths) check_shape(op, "kv_lengths", *kv_lengths, "[B]", {size.sequences});
  return size;
}

void check_indices(std::string_view op, const Placement<TensorView>& placement, const Layout& q,
                   const Layout& k, int64_t sequences) {
  const auto& [q_lengths, q_offsets, kv_lengths, kv_offsets, page_table] = placement;
  if (placement.is_padded() && !q_lengths && !kv_lengths) return;
  if (q_offsets) check_offsets(op, "q_offsets", *q_offsets, q.shape[2]);
  if (kv_offsets) check_offsets(op, "kv_offsets", *kv_offsets, k.shape[2]);
  const Placement<TensorView> unlimited{
      .q_offsets = q_offsets, .kv_offsets = kv_offsets, .page_table = page_table};
  for (int64_t index = 0; index < sequences; ++index) {
    const Sequence room = sequence_at(unlimited, q, k, index);
    const Sequence used = sequence_at(placement, q, k, index);
    const auto check_length = [&](std::string_view name, int64_t length, int64_t most) {
      require(length >= 0 && length <= most, op, ": ", name, "[", index, "] is ", length,
              ", outside 0..", most);
    };
    check_length("q_lengths", used.queries, room.queries);
    check_length("kv_lengths", used.keys, room.keys);
    for (int64_t slot = 0; page_table && slot * k.shape[2] < used.keys; ++slot) {
      const int64_t page = integer_at(*page_table, index, slot);
      require(page >= 0 && page < k.shape[0], op, ": page_table[", index, "][", slot, "] is ", page,
              ", but the pages are 0..", k.shape[0] - 1);
    }
  }
}

Sequence sequence_at(const Placement<TensorView>& placement, const Layout& q, const Layout& k,
                     int64_t index) {
  Sequence sequence{.queries = q.shape[2],
                    .keys = k.shape[2],
                    .index = index,
                    .padded_queries = q.shape[2],
                    .q_entry = index,
                    .kv_entry = index};
  if (const auto& offsets = placement.q_offsets) {
    sequence.q_entry = 0;
    sequence.first_query = integer_at(*offsets, index);
    sequence.queries = integer_at(*offsets, index + 1) - sequence.first_query;
    const bool is_last = index + 2 == offsets->shape[0];
    sequence.padded_queries = is_last ? q.shape[2] - sequence.first_query : sequence.queries;
  }
  if (const auto& offsets = placement.kv_offsets) {
    sequence.kv_entry = 0;
    sequence.first_key = integer_at(*offsets, index);
    sequence.keys = integer_at(*offsets, index + 1) - sequence.first_key;
  }
  if (placement.page_table) sequence.keys *= placement.page_table->shape[1];
  if (placement.q_lengths) sequence.queries = integer_at(*placement.q_lengths, index);
  if (placement.kv_lengths) sequence.keys = integer_at(*placement.kv_lengths, index);
  return sequence;
}

}  // namespace flashmoon::attn
