//! Estimates the compiler's time and memory for one function, in units of one plain instruction.
//! The weights were measured with Cranelift on x86-64, under this sandbox's settings.

use wasmparser::{BlockType, FuncValidator, FunctionBody, Operator, ValidatorResources};

pub(super) struct Weight {
    pub work: usize,
    /// The most values that go into one of its blocks.
    pub arity: usize,
}

/// `parameters` has the number of them in each signature of the function's module.
pub(super) fn weigh(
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
