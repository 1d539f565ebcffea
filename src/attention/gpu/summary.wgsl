// A mask's summary is [bands, heads, stretches, words]. A band is 32 rows: queries if all heads share
// the mask, and otherwise packed rows. A stretch is 32 blocks of 32 keys. Only keys within the rows'
// bounds count. "Faint" is explained in cpu/mask_summary.h, and a key is "needed" if it is not faint.

const STRETCH_KEYS = 1024u;

// The first words have a bit for each block with a key that is:
const VISIBLE = 0u;
const NEEDED = 1u;
const BIASED = 2u;  // Its bias is not 0
const GRADED = 3u;  // Both needed and biased
// The next has a bit for each row with a needed key, or with no key in bounds at all.
const SERVED_ROWS = 4u;
const HEADING_WORDS = 5u;

// With HAS_KEY_BITS, these words follow. Each has a bit for each needed key of a row of a block.
fn key_bits_word(block: u32, row: u32) -> u32 { return 32u * (1u + block) + row; }

// Where the words are for a band of a sequence and a column of the mask.
fn words_of(s: Sequence, kv_head: u32, band: u32, column: u32) -> u32 {
  return summary_row(slot_of(Tiles(32u, SUMMARY_GROUP, false), s, band),
                     min(kv_head, params.summary_heads - 1u), column / STRETCH_KEYS);
}
