//! What only `web/src/core/grammar.ts` needs.

use crate::Object;

/// Bytes for the host to fill, and to pass as an input.
#[unsafe(no_mangle)]
extern "C" fn flashmoon_grammar_allocate(size: usize) -> Box<Object> {
    Box::new(Object::Bytes(vec![0; size]))
}

/// llguidance's clock, which only its statistics read.
#[unsafe(no_mangle)]
extern "C" fn now() -> f64 {
    0.0
}
