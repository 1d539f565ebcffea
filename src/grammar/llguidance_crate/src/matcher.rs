//! Follows a reply through a grammar, and back.

use std::sync::Arc;

use llguidance::TokenParser;
use llguidance::api::{StopReason, TopLevelGrammar};
use llguidance::toktrie::SimpleVob;

use crate::vocabulary::{Roles, Vocabulary};
use crate::{Outcome, brief};

pub struct Matcher {
    parser: TokenParser,
    roles: Arc<Roles>,
    /// What the parser has consumed.
    taken: Vec<u32>,
}

impl Matcher {
    pub fn new(vocabulary: &Vocabulary, lark: &str) -> Outcome<Self> {
        let grammar = TopLevelGrammar::from_lark(lark.into());
        let parser = on_a_deep_stack(|| vocabulary.factory.create_parser(grammar))?;
        let mut matcher = Self {
            parser: parser.map_err(brief)?,
            roles: vocabulary.roles.clone(),
            taken: Vec::new(),
        };
        matcher.parser.start_without_prompt();
        // A grammar that cannot even begin is refused now.
        matcher.allowed()?;
        Ok(matcher)
    }

    /// A plain clone would share the lexer, and so its failure.
    pub fn copy(&self) -> Self {
        Self {
            parser: self.parser.deep_clone(),
            roles: self.roles.clone(),
            taken: self.taken.clone(),
        }
    }

    /// Empty if the reply has ended, or has left the grammar.
    pub fn mask_after(&mut self, reply: &[u32]) -> Outcome<Vec<u8>> {
        let common = reply
            .iter()
            .zip(&self.taken)
            .take_while(|(a, b)| a == b)
            .count();
        self.parser
            .rollback(self.taken.len() - common)
            .map_err(brief)?;
        self.taken.truncate(common);
        for &token in &reply[common..] {
            if !self.can_take(token)? {
                return Ok(Vec::new());
            }
            self.parser.consume_token(token).map_err(brief)?;
            self.taken.push(token);
        }
        let allowed = self.allowed()?;
        let mut bytes = vec![0; allowed.as_slice().len() * 4];
        allowed.write_to(&mut bytes);
        Ok(bytes)
    }

    fn can_take(&mut self, token: u32) -> Outcome<bool> {
        let Roles { matchable, ends } = &*self.roles;
        if token as usize >= matchable.len()
            || !matchable.is_allowed(token)
            || ends.contains(&token)
        {
            return Ok(false);
        }
        let is_valid = self.parser.validate_token(token).map_err(brief)?;
        // A parser that is past its limits takes no token, which must not set the reply free.
        match self.parser.parser.get_error() {
            Some(error) => Err(brief(error.message())),
            None if self.parser.stopped() => Err("the grammar has failed before".into()),
            None => Ok(is_valid),
        }
    }

    fn allowed(&mut self) -> Outcome<SimpleVob> {
        const DEAD_END: &str = "no token can continue the text";
        let mut allowed = match self.parser.compute_mask() {
            Ok(allowed) => allowed,
            Err(_) if self.parser.stop_reason() == StopReason::NoExtensionBias => Err(DEAD_END)?,
            Err(error) => Err(brief(error))?,
        };
        allowed.and(&self.roles.matchable);
        if self.parser.is_accepting() {
            for &end in &self.roles.ends {
                allowed.allow_token(end);
            }
        }
        if allowed.is_zero() {
            return Err(DEAD_END.into());
        }
        Ok(allowed)
    }
}

/// The compiler recurses through references and properties, and the caller's stack may be small.
/// Wasm has no threads, and is linked with a large stack.
fn on_a_deep_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Outcome<T> {
    if cfg!(target_family = "wasm") {
        return Ok(work());
    }
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(64 << 20);
        let thread = builder.spawn_scoped(scope, work).map_err(brief)?;
        thread.join().map_err(|_| "its compiler failed".into())
    })
}
