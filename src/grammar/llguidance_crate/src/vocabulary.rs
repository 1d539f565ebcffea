//! A model's tokens as llguidance's trie, and the limits of every grammar over them.

use std::sync::Arc;

use llguidance::ParserFactory;
use llguidance::api::ParserLimits;
use llguidance::toktrie::{ApproximateTokEnv, SimpleVob, TokEnv, TokRxInfo, TokTrie};

use crate::{Outcome, brief, words};

/// These count work, not time, so that a busy machine refuses no more than an idle one.
const LIMITS: ParserLimits = ParserLimits {
    max_items_in_row: 5_000,
    initial_lexer_fuel: 1_000_000,
    step_lexer_fuel: 500_000,
    step_max_items: 100_000,
    max_lexer_states: 100_000,
    max_grammar_size: 60_000,
    precompute_large_lexemes: true,
    verbose_errors: false,
};

/// The trie holds no longer token.
const MOST_TOKEN_BYTES: usize = 1024;

/// The roles of `crate.h`, but for text.
const CONTROL: u32 = 1;
const END: u32 = 2;

/// Patterns whose tokens are allowed at a stroke wherever all of them fit. The short ones serve a
/// string near its `maxLength`, whose mask is the slowest and holds up a GPU's whole batch. They
/// take 30 MB with Qwen's tokens, which wasm is spared.
fn slices() -> Vec<String> {
    let lengths: &[&str] = if cfg!(target_family = "wasm") {
        &["10", "30", ""]
    } else {
        &["2", "4", "6", "8", "12", "30", ""]
    };
    let within_a_string = |most| format!(r#"[^"\\\x00-\x1F\x7F]{{1,{most}}}"#);
    let mut slices = vec![r"[ \t\r\n]+".to_string()];
    slices.extend(lengths.iter().map(within_a_string));
    slices
}

pub struct Vocabulary {
    pub factory: ParserFactory,
    pub roles: Arc<Roles>,
}

pub struct Roles {
    /// The tokens that a grammar can match: those of text, and control tokens.
    pub matchable: SimpleVob,
    pub ends: Vec<u32>,
}

impl Vocabulary {
    pub fn new(mut records: &[u8]) -> Outcome<Self> {
        let marked = |id: u32| {
            [
                &[TokTrie::SPECIAL_TOKEN_MARKER],
                format!("[{id}]").as_bytes(),
            ]
            .concat()
        };
        let (mut spellings, mut ends) = (Vec::new(), Vec::new());
        while let Some(header) = words(records).next() {
            let (spelling, rest) = records[4..].split_at(header as usize >> 2);
            let (id, role) = (spellings.len() as u32, header & 3);
            // The marker is in no UTF-8 text.
            let is_text = spelling.len() <= MOST_TOKEN_BYTES
                && !spelling.contains(&TokTrie::SPECIAL_TOKEN_MARKER);
            spellings.push(match role {
                CONTROL | END => marked(id),
                _ if is_text => spelling.to_vec(),
                _ => Vec::new(),
            });
            ends.extend((role == END).then_some(id));
            records = rest;
        }

        // llguidance gets an end token of its own, which no model writes, and so never stops.
        let own_end = spellings.len() as u32;
        let mut matchable = SimpleVob::alloc(spellings.len() + 1);
        for (id, spelling) in spellings.iter().enumerate() {
            matchable.set(id, !spelling.is_empty());
        }
        spellings.push(marked(own_end));

        let trie = TokTrie::from(&TokRxInfo::new(own_end + 1, own_end), &spellings);
        let tokens: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory =
            ParserFactory::new(&tokens, Default::default(), &slices()).map_err(brief)?;
        *factory.quiet().limits_mut() = LIMITS;
        let roles = Arc::new(Roles { matchable, ends });
        Ok(Self { factory, roles })
    }
}
