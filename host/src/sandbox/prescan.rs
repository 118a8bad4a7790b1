//! Refuses code that would take too long or too much memory to compile. Fuel does not cover that.

use wasmparser::{ComponentInstance, FunctionBody, Operator, Parser, Payload};

use crate::config::Limits;
use crate::diagnostic::{Code, Error, Result};
use crate::text::printable;

/// Nested instantiations multiply, and each copy of a lifted or lowered function is compiled.
const INSTANTIATIONS: usize = 16;
const NESTED_INSTANTIATIONS: usize = 6;
const CANONICAL_FUNCTIONS: usize = 1024;

/// The compiler may track every local through every block.
const LOCALS_TIMES_BLOCKS: usize = 20_000_000;

#[derive(Default)]
struct Tally {
    depth: usize,
    functions: usize,
    instantiations: usize,
    nested_instantiations: usize,
    canonical_functions: usize,
    locals_times_blocks: usize,
    largest_function: usize,
}

pub(super) fn check(bytes: &[u8], limits: &Limits) -> Result<()> {
    let mut tally = Tally::default();
    for payload in Parser::new(0).parse_all(bytes) {
        payload.and_then(|payload| tally.add(payload)).map_err(|error| {
            Error::new(
                Code::INVALID_WASM,
                format!("its code is malformed: {}", printable(&error.to_string(), 200)),
            )
        })?;
        tally.check(limits)?;
    }
    Ok(())
}

impl Tally {
    fn add(&mut self, payload: Payload<'_>) -> wasmparser::Result<()> {
        match payload {
            Payload::Version { .. } => self.depth += 1,
            Payload::End(_) => self.depth -= 1,
            // Each signature gets a compiled trampoline.
            Payload::TypeSection(types) => self.functions += types.count() as usize,
            Payload::CodeSectionStart { count, .. } => self.functions += count as usize,
            Payload::CodeSectionEntry(body) => {
                self.largest_function = self.largest_function.max(body.range().len());
                self.locals_times_blocks =
                    self.locals_times_blocks.max(locals_times_blocks(&body)?);
            }
            Payload::ComponentCanonicalSection(functions) => {
                self.canonical_functions += functions.count() as usize
            }
            Payload::ComponentInstanceSection(instances) => {
                for instance in instances {
                    if matches!(instance?, ComponentInstance::Instantiate { .. }) {
                        self.instantiations += 1;
                        self.nested_instantiations += usize::from(self.depth > 1);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn check(&self, limits: &Limits) -> Result<()> {
        let measures = [
            (self.functions, limits.functions, "functions and signatures (`functions`)"),
            (
                self.largest_function,
                limits.function_bytes,
                "bytes in one function (`function-bytes`)",
            ),
            (self.locals_times_blocks, LOCALS_TIMES_BLOCKS, "locals times blocks in one function"),
            (self.instantiations, INSTANTIATIONS, "component instantiations"),
            (self.nested_instantiations, NESTED_INSTANTIATIONS, "nested component instantiations"),
            (self.canonical_functions, CANONICAL_FUNCTIONS, "lifted and lowered functions"),
        ];
        match measures.into_iter().find(|(found, limit, _)| found > limit) {
            None => Ok(()),
            Some((found, limit, what)) => {
                let message = format!(
                    "too costly to compile: it has {found} {what}, and the limit is {limit}"
                );
                Err(Error::new(Code::COMPILE_LIMIT, message))
            }
        }
    }
}

fn locals_times_blocks(body: &FunctionBody<'_>) -> wasmparser::Result<usize> {
    let mut locals = 0_usize;
    for group in body.get_locals_reader()? {
        locals = locals.saturating_add(group?.0 as usize);
    }
    let mut blocks = 1;
    for operator in body.get_operators_reader()? {
        use Operator::{Block, BrIf, If, Loop};
        blocks +=
            usize::from(matches!(operator?, Block { .. } | Loop { .. } | If { .. } | BrIf { .. }));
    }
    Ok(locals.saturating_mul(blocks))
}
