//! llguidance behind a C ABI. `../../crate.h` says what each operation takes and gives, and
//! `../../crate_linked.cpp` declares these functions; they must agree.

mod matcher;
mod vocabulary;
#[cfg(target_family = "wasm")]
mod wasm;

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use matcher::Matcher;
use vocabulary::Vocabulary;

type Outcome<T> = Result<T, String>;

#[repr(u8)]
#[derive(Clone, Copy)]
pub enum Operation {
    Index,
    Compile,
    Copy,
    Mask,
}

pub enum Object {
    Vocabulary(Box<Vocabulary>),
    Matcher(Box<RefCell<Matcher>>),
    Bytes(Vec<u8>),
    Failure(String),
}

impl From<Matcher> for Object {
    fn from(matcher: Matcher) -> Self {
        Self::Matcher(Box::new(RefCell::new(matcher)))
    }
}

impl Object {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Failure(message) => message.as_bytes(),
            _ => &[],
        }
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    let (words, _) = bytes.as_chunks();
    words.iter().copied().map(u32::from_le_bytes)
}

/// For the errors that speak of llguidance's options or insides.
const REWORDINGS: [(&str, &str); 8] = [
    (
        "oneOf constraints",
        "the branches of a oneOf may overlap; use anyOf, or give each its own const",
    ),
    (
        "Unable to determine",
        "a string's pattern, format and length are too complex together",
    ),
    ("fuel exhausted", "a pattern or a multipleOf is too complex"),
    ("initial lexer", "its patterns and constants are too large"),
    ("lexer error", "a pattern is too complex"),
    (
        "Parser Error: Current row",
        "too many alternatives are open at once",
    ),
    ("Too many items", "too many alternatives are open at once"),
    ("grammar size", "its grammar is too large"),
];

/// llguidance follows the cause with lines of its grammar or its state.
fn brief(error: impl std::fmt::Display) -> String {
    const MOST_CHARACTERS: usize = 200;
    let text = error.to_string();
    // A pattern's fault comes after a picture of its place.
    let fault = text.lines().find_map(|line| line.strip_prefix("error: "));
    let line = match fault {
        Some(fault) => format!("in a pattern, {fault}"),
        None => text.lines().next().unwrap_or_default().into(),
    };
    let placed = line.strip_prefix("at ").and_then(|at| at.split_once("): "));
    let cause = placed.map_or(&*line, |(_, cause)| cause);
    let cause = cause.trim_start_matches("failed to compile JSON schema: ");
    let reworded = REWORDINGS
        .iter()
        .find(|(start, _)| cause.starts_with(start));
    let cause = reworded.map_or(cause, |(_, words)| words);
    cause.chars().take(MOST_CHARACTERS).collect()
}

/// This library has a runtime of its own, so the hook is no other code's.
fn silence_panics() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // llguidance sets one on first use, which takes backtraces.
        let _ = llguidance::panic_utils::catch_unwind(|| Ok(()));
        panic::set_hook(Box::new(|_| {}));
    });
}

fn perform(operation: Operation, subject: Option<&Object>, input: &[u8]) -> Outcome<Object> {
    Ok(match (operation, subject) {
        (Operation::Index, None) => Object::Vocabulary(Vocabulary::new(input)?.into()),
        (Operation::Compile, Some(Object::Vocabulary(vocabulary))) => {
            let lark = str::from_utf8(input).map_err(brief)?;
            Matcher::new(vocabulary, lark)?.into()
        }
        (Operation::Copy, Some(Object::Matcher(matcher))) => matcher.borrow().copy().into(),
        (Operation::Mask, Some(Object::Matcher(matcher))) => {
            let reply: Vec<u32> = words(input).collect();
            Object::Bytes(matcher.borrow_mut().mask_after(&reply)?)
        }
        _ => return Err("the operation is for another kind of object".into()),
    })
}

/// # Safety
/// `input` has `size` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn flashmoon_grammar_call(
    operation: Operation,
    subject: Option<&Object>,
    input: *const u8,
    size: usize,
) -> Box<Object> {
    silence_panics();
    let input = match size {
        0 => &[],
        _ => unsafe { std::slice::from_raw_parts(input, size) },
    };
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| perform(operation, subject, input)))
        .unwrap_or_else(|payload| Err(brief(llguidance::panic_utils::mk_panic_error(&payload))));
    Box::new(outcome.unwrap_or_else(Object::Failure))
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_grammar_is_failure(object: &Object) -> bool {
    matches!(object, Object::Failure(_))
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_grammar_data(object: &Object) -> *const u8 {
    object.bytes().as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_grammar_size(object: &Object) -> usize {
    object.bytes().len()
}

#[unsafe(no_mangle)]
extern "C" fn flashmoon_grammar_release(object: Box<Object>) {
    drop(object);
}
