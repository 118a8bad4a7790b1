//! Refuses code that would take too long or too much memory to compile. Fuel does not cover that.

use wasmparser::{
    BlockType, ComponentInstance, FuncValidator, FunctionBody, Operator, Parser, Payload,
    ValidPayload, Validator, ValidatorResources, WasmFeatures,
};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::engine::config::Limits;

/// Nested instantiations multiply, and each copy of a lifted or lowered function is compiled.
const MAX_INSTANTIATIONS: usize = 16;
const MAX_NESTED_INSTANTIATIONS: usize = 6;
const MAX_CANONICAL_FUNCTIONS: usize = 1024;

/// A few kilobytes of blocks with a thousand values each take gigabytes to compile.
const MAX_ARITY: usize = 16;

/// In the units of [`weigh`]. The runtimes of jco and componentize-py are well within both.
/// Both grow with `function-bytes` and `functions`, so that an operator can raise them.
const MAX_FUNCTION_WORK: usize = 500_000;
const MAX_TOTAL_WORK: usize = 20_000_000;

#[derive(Default)]
struct Counts {
    depth: usize,
    /// How many parameters each signature of the current module has.
    parameters: Vec<usize>,
    functions: usize,
    instantiations: usize,
    nested_instantiations: usize,
    canonical_functions: usize,
    arity: usize,
    largest_function: usize,
    function_work: usize,
    total_work: usize,
    /// It knows how many values are live. `None` once the code is invalid, which the compiler reports.
    validator: Option<Validator>,
}

pub(super) fn check(bytes: &[u8], limits: &Limits) -> Result<()> {
    let validator = Some(Validator::new_with_features(WasmFeatures::all()));
    let mut counts = Counts { validator, ..Counts::default() };
    for payload in Parser::new(0).parse_all(bytes) {
        payload.and_then(|payload| counts.add(payload, limits)).map_err(|error| {
            Error::new(
                Code::INVALID_WASM,
                format!("its code is malformed: {}", printable(&error.to_string(), 200)),
            )
        })?;
        counts.check(limits)?;
    }
    Ok(())
}

impl Counts {
    fn add(&mut self, payload: Payload<'_>, limits: &Limits) -> wasmparser::Result<()> {
        let valid = self.validator.as_mut().and_then(|validator| validator.payload(&payload).ok());
        self.validator.take_if(|_| valid.is_none());
        match payload {
            Payload::Version { .. } => {
                self.depth += 1;
                self.parameters.clear();
            }
            Payload::End(_) => self.depth -= 1,
            // Each signature gets a compiled trampoline.
            Payload::TypeSection(types) => {
                self.functions += types.count() as usize;
                for signature in types.into_iter_err_on_gc_types().take(limits.functions) {
                    let signature = signature?;
                    self.parameters.push(signature.params().len());
                    self.arity = self.arity.max(signature.results().len());
                    self.total_work += 4 * signature.params().len();
                }
            }
            Payload::CodeSectionStart { count, .. } => self.functions += count as usize,
            Payload::CodeSectionEntry(body) => {
                self.largest_function = self.largest_function.max(body.range().len());
                if self.largest_function <= limits.function_bytes {
                    let validator = match valid {
                        Some(ValidPayload::Func(it, _)) => {
                            Some(it.into_validator(Default::default()))
                        }
                        _ => None,
                    };
                    let weight = weigh(&body, &self.parameters, validator)?;
                    self.arity = self.arity.max(weight.arity);
                    self.add_work(weight.work);
                }
            }
            // These are set up by compiled code too.
            Payload::GlobalSection(globals) => self.add_work(2 * globals.range().len()),
            Payload::ElementSection(elements) => self.add_work(2 * elements.range().len()),
            Payload::DataSection(segments) => self.add_work(4 * segments.count() as usize),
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

    fn add_work(&mut self, work: usize) {
        self.function_work = self.function_work.max(work);
        self.total_work = self.total_work.saturating_add(work);
    }

    fn check(&self, limits: &Limits) -> Result<()> {
        let usual = Limits::default();
        let raised = |work: usize, given: usize, usual: usize| {
            work.max((work / usual).saturating_mul(given))
        };
        let measures = [
            (self.functions, limits.functions, "functions and signatures (`functions`)"),
            (
                self.largest_function,
                limits.function_bytes,
                "bytes in one function (`function-bytes`)",
            ),
            (self.arity, MAX_ARITY, "values into a block or out of a function"),
            (
                self.function_work,
                raised(MAX_FUNCTION_WORK, limits.function_bytes >> 10, usual.function_bytes >> 10),
                "units of work in one function (`function-bytes`)",
            ),
            (
                self.total_work,
                raised(MAX_TOTAL_WORK, limits.functions, usual.functions),
                "units of work in all (`functions`)",
            ),
            (self.instantiations, MAX_INSTANTIATIONS, "component instantiations"),
            (
                self.nested_instantiations,
                MAX_NESTED_INSTANTIATIONS,
                "nested component instantiations",
            ),
            (self.canonical_functions, MAX_CANONICAL_FUNCTIONS, "lifted and lowered functions"),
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

struct Weight {
    pub work: usize,
    /// The most values that go into one of its blocks.
    pub arity: usize,
}

/// Estimates the compiler's time and memory for one function, in units of one plain instruction.
/// The weights were measured with Cranelift on x86-64, under this sandbox's settings.
///
/// `parameters` has the number of them in each signature of the function's module.
fn weigh(
    body: &FunctionBody<'_>,
    parameters: &[usize],
    mut validator: Option<FuncValidator<ValidatorResources>>,
) -> wasmparser::Result<Weight> {
    use Operator::{Block, BrIf, End, If, Loop};
    let mut locals = 0_usize;
    for group in body.get_locals_reader()? {
        locals = locals.saturating_add(group?.0 as usize);
    }
    validator.take_if(|it| it.read_locals(&mut body.get_binary_reader()).is_err());

    let (mut work, mut arity, mut blocks, mut live_values) = (0_usize, 0, 4_usize, 0_usize);
    // How many loops each open block is in.
    let mut loop_depths: Vec<usize> = Vec::new();
    for read in body.get_operators_reader()?.into_iter_with_offsets() {
        let (operator, offset) = read?;
        let opcode = body.as_bytes()[offset - body.range().start];
        work = work.saturating_add(work_of(&operator, opcode));
        validator.take_if(|it| it.op(offset, &operator).is_err());
        if matches!(operator, Block { .. } | Loop { .. } | If { .. } | BrIf { .. }) {
            blocks += 1;
            let height = validator.as_ref().map_or(0, |it| it.operand_stack_height() as usize);
            live_values = live_values.saturating_add(height);
        }
        if let Block { blockty } | Loop { blockty } | If { blockty } = operator {
            let is_loop = matches!(operator, Loop { .. });
            let depth = loop_depths.last().unwrap_or(&0) + usize::from(is_loop);
            loop_depths.push(depth);
            // A nest of loops takes the cube of its depth.
            work = work.saturating_add(if is_loop { depth.saturating_mul(depth) / 400 } else { 0 });
            if let BlockType::FuncType(signature) = blockty {
                let values = parameters.get(signature as usize).copied().unwrap_or(0);
                (arity, work) = (arity.max(values), work.saturating_add(16 * values));
            }
        } else if matches!(operator, End) {
            loop_depths.pop();
        }
    }
    // The compiler may track every local and every value through every block, and some of its
    // passes take the square of the number of blocks.
    let across_blocks =
        [locals.saturating_mul(blocks) / 4, live_values / 8, blocks.saturating_mul(blocks) / 2000];
    Ok(Weight { work: across_blocks.into_iter().fold(work, usize::saturating_add), arity })
}

/// Size is no guide: a three-byte loop becomes several blocks, with a fuel check and a clock check.
fn work_of(operator: &Operator<'_>, opcode: u8) -> usize {
    use Operator::*;
    const FLOAT_ARITHMETIC: std::ops::RangeInclusive<u8> = 0x8d..=0xa5;
    const VECTOR_PREFIX: u8 = 0xfd;
    match operator {
        TableCopy { .. } | TableInit { .. } | TableFill { .. } | TableGrow { .. } => 140,
        MemoryCopy { .. } | MemoryFill { .. } | MemoryInit { .. } | MemoryGrow { .. } => 50,
        Loop { .. } | CallIndirect { .. } | ReturnCallIndirect { .. } | TableGet { .. } => 40,
        RefFunc { .. } => 14,
        BrTable { targets } => 8 + targets.len() as usize,
        Block { .. } | If { .. } | BrIf { .. } | Call { .. } | ReturnCall { .. } => 6,
        I32DivS | I32DivU | I32RemS | I32RemU | I64DivS | I64DivU | I64RemS | I64RemU => 6,
        // Each result is checked for NaN.
        F32DemoteF64 | F64PromoteF32 => 10,
        _ if FLOAT_ARITHMETIC.contains(&opcode) || opcode == VECTOR_PREFIX => 10,
        _ => 1,
    }
}
