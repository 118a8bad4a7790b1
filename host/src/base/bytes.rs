//! Finds bytes of a kind, a block at a time. Where they are frequent, as line ends and escapes are,
//! this is several times as quick as a new search for each.

pub(crate) const BLOCK: usize = 32;

/// The block that `bytes` start with, filled up with zeros.
#[inline(always)]
pub(crate) fn first_block(bytes: &[u8]) -> [u8; BLOCK] {
    bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut block = [0; BLOCK];
        block[..bytes.len()].copy_from_slice(bytes);
        block
    })
}

/// Bit N says whether byte N `is` of the kind. With no branch in `is`, it compiles to vector
/// instructions.
#[inline(always)]
pub(crate) fn mask(block: &[u8; BLOCK], is: impl Fn(u8) -> bool) -> u64 {
    let half = |start: usize| {
        to_bits(std::array::from_fn(|at| u8::from(is(block[start + at])).wrapping_neg()))
    };
    u64::from(half(0)) | u64::from(half(16)) << 16
}

/// Where each byte is that `is` of the kind.
#[inline(always)]
pub(crate) fn positions(bytes: &[u8], is: impl Fn(u8) -> bool) -> impl Iterator<Item = usize> {
    let (mut end, mut found) = (0, 0_u64);
    std::iter::from_fn(move || {
        while found == 0 {
            found = mask(&first_block(bytes.get(end..)?), &is);
            end += BLOCK;
        }
        let at = end - BLOCK + found.trailing_zeros() as usize;
        found &= found - 1;
        (at < bytes.len()).then_some(at)
    })
}

/// As `split('\n')`.
pub(crate) fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    let ends = positions(text.as_bytes(), |byte| byte == b'\n').chain([text.len()]);
    ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]))
}

/// A bit for each of `flags`, which are 0 or 255.
#[inline(always)]
#[allow(unsafe_code, reason = "the compiler makes no vector code of the safe form")]
fn to_bits(flags: [u8; 16]) -> u16 {
    cfg_select! {
        all(target_arch = "x86_64", target_feature = "sse2") => {
            use std::arch::x86_64::{_mm_loadu_si128, _mm_movemask_epi8};
            // SAFETY: the target has SSE2, and the load reads the array's 16 bytes.
            unsafe { _mm_movemask_epi8(_mm_loadu_si128(flags.as_ptr().cast())) as u16 }
        }
        all(target_arch = "aarch64", target_feature = "neon") => {
            use std::arch::aarch64::{vaddv_u8, vld1_u8};
            let bits: [u8; 16] = std::array::from_fn(|at| flags[at] & (1 << (at % 8)));
            // SAFETY: the target has NEON, and each load reads 8 of the array's bytes.
            u16::from_le_bytes([0, 8].map(|at| unsafe { vaddv_u8(vld1_u8(bits[at..].as_ptr())) }))
        }
        _ => { flags.iter().rev().fold(0, |bits, flag| bits << 1 | u16::from(flag & 1)) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::testing::seeded;

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn blocks_agree_with_a_plain_search(text in "([aé]{0,40}[\n\0]{0,3}){0,6}") {
            let plain = text.match_indices(['\n', '\0']).map(|it| it.0);
            prop_assert!(positions(text.as_bytes(), |byte| byte < b' ').eq(plain));
            prop_assert!(split_lines(&text).eq(text.split('\n')));
        }
    }
}
