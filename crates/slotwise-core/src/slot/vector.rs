//! Sixteen bytes in a register, on x86-64.
//!
//! A function with `#[target_feature]` is never inlined into an app's code. So the two instructions
//! that are newer than SSE2 are written as assembly, behind a proof that the CPU has them.
#![allow(unsafe_code)]

use std::{
    arch::{asm, x86_64::*},
    mem::transmute,
    ops::BitXor,
};

#[derive(Clone, Copy, Debug)]
pub(super) struct Vector(__m128i);

impl Vector {
    /// The lowest byte of `bits` goes to lane 0.
    #[inline(always)]
    pub(super) const fn new(bits: u128) -> Self {
        // SAFETY: both types are sixteen bytes, and any bits are valid for either.
        Self(unsafe { transmute::<u128, __m128i>(bits) })
    }

    #[inline(always)]
    pub(super) fn load(bytes: &[u8; 16]) -> Self {
        // SAFETY: as in `new`.
        Self(unsafe { transmute::<[u8; 16], __m128i>(*bytes) })
    }

    /// The same bytes, which the compiler now keeps in one register and not in two for integers.
    #[inline(always)]
    pub(super) fn kept_whole(mut self) -> Self {
        // SAFETY: it is no instruction at all.
        unsafe {
            asm!("/* {} */", inout(xmm_reg) self.0, options(pure, nomem, nostack, preserves_flags))
        }
        self
    }

    #[inline(always)]
    pub(super) fn to_bytes(self) -> [u8; 16] {
        // SAFETY: as in `new`.
        unsafe { transmute::<__m128i, [u8; 16]>(self.0) }
    }

    #[inline(always)]
    pub(super) fn pairs_are_equal(a: [Self; 2], b: [Self; 2]) -> bool {
        // SAFETY: every x86-64 CPU has SSE2.
        unsafe {
            let (first, last) = (_mm_cmpeq_epi8(a[0].0, b[0].0), _mm_cmpeq_epi8(a[1].0, b[1].0));
            _mm_movemask_epi8(_mm_and_si128(first, last)) == 0xFFFF
        }
    }

    /// Adds `step` to every lane.
    #[inline(always)]
    pub(super) fn plus(self, step: u8) -> Self {
        // SAFETY: every x86-64 CPU has SSE2.
        Self(unsafe { _mm_add_epi8(self.0, _mm_set1_epi8(step as i8)) })
    }

    /// One bit for each lane that holds `needle`.
    #[inline(always)]
    pub(super) fn matches(self, needle: u8) -> u32 {
        // SAFETY: every x86-64 CPU has SSE2.
        unsafe { _mm_movemask_epi8(_mm_cmpeq_epi8(self.0, _mm_set1_epi8(needle as i8))) as u32 }
    }

    /// Bits 64 to 79.
    #[inline(always)]
    pub(super) fn fifth_word(self) -> u16 {
        // SAFETY: every x86-64 CPU has SSE2.
        unsafe { _mm_extract_epi16::<4>(self.0) as u16 }
    }
}

impl BitXor for Vector {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        // SAFETY: every x86-64 CPU has SSE2.
        Self(unsafe { _mm_xor_si128(self.0, other.0) })
    }
}

/// Proof that this CPU has PCLMULQDQ and PSHUFB.
#[derive(Clone, Copy, Debug)]
pub(super) struct Clmul(());

/// An instruction that changes its first operand. Among AVX code, the older encoding would be slow.
#[cfg(target_feature = "avx")]
macro_rules! instruction {
    ($name:literal, $rest:literal) => {
        concat!("v", $name, " {0}, {0}, ", $rest)
    };
}
#[cfg(not(target_feature = "avx"))]
macro_rules! instruction {
    ($name:literal, $rest:literal) => {
        concat!($name, " {0}, ", $rest)
    };
}

// Neither block is `pure`: that would let the compiler move it ahead of the check for the proof.
impl Clmul {
    #[inline]
    pub(super) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("pclmulqdq") && is_x86_feature_detected!("ssse3"))
            .then_some(Self(()))
    }

    /// The carry-less product of a half of `a` and a half of `b`. The low digit of `HALVES` chooses
    /// the half of `a`.
    #[inline(always)]
    pub(super) fn product<const HALVES: u8>(self, mut a: Vector, b: Vector) -> Vector {
        // SAFETY: `self` shows that the CPU has the instruction, which touches only its operands.
        unsafe {
            asm!(
                instruction!("pclmulqdq", "{1}, {2}"),
                inout(xmm_reg) a.0, in(xmm_reg) b.0, const HALVES,
                options(nomem, nostack, preserves_flags),
            );
        }
        a
    }

    /// The lanes of `bytes` that `lanes` names. A lane number from 128 up gives zero.
    #[inline(always)]
    pub(super) fn shuffle(self, mut bytes: Vector, lanes: Vector) -> Vector {
        // SAFETY: as in `product`.
        unsafe {
            asm!(
                instruction!("pshufb", "{1}"),
                inout(xmm_reg) bytes.0, in(xmm_reg) lanes.0,
                options(nomem, nostack, preserves_flags),
            );
        }
        bytes
    }
}
