//! Writes a block of levels with CAVLC (sections 7.3.5.3.2 and 9.2).

use std::io;

use bitstream_io::BitWrite;

use super::tables::*;

/// Writes 4 or 8 chroma DC levels, 15 chroma AC levels or a whole block's 16.
///
/// `nearby` is the number of levels that are not zero in the neighbouring blocks, on average.
pub fn write_block(bits: &mut impl BitWrite, levels: &[i32], nearby: u8) -> io::Result<()> {
    // Everything is coded from the highest frequency down.
    let places = || (0..levels.len()).rev().filter(|&place| levels[place] != 0);
    let values = || places().map(|place| levels[place]);
    let total = places().count();
    let ones = values().take(3).take_while(|v| v.abs() == 1).count();

    let token = match (levels.len(), nearby) {
        (4, _) => TOKENS_OF_4[total][ones],
        (8, _) => TOKENS_OF_8[total][ones],
        (_, 0..2) => TOKENS[0][total][ones],
        (_, 2..4) => TOKENS[1][total][ones],
        (_, 4..8) => TOKENS[2][total][ones],
        _ if total == 0 => 0b1_000011,
        _ => 0b1_000000 | ((total - 1) << 2 | ones) as Code,
    };
    write_code(bits, token)?;
    let Some(last) = places().next() else {
        return Ok(());
    };

    let mut suffix_length = u32::from(total > 10 && ones < 3);
    for (index, value) in values().enumerate() {
        if index < ones {
            bits.write_bit(value < 0)?;
            continue;
        }
        // A level that ends a short run of ones is known not to be one itself.
        let least = if index == ones && ones < 3 { 2 } else { 1 };
        let code = 2 * (value.unsigned_abs() - least) + u32::from(value < 0);
        write_level(bits, code, suffix_length)?;
        suffix_length = suffix_length.max(1);
        if value.abs() > 3 << (suffix_length - 1) && suffix_length < 6 {
            suffix_length += 1;
        }
    }

    let mut zeros = last + 1 - total;
    if total < levels.len() {
        let codes = match levels.len() {
            4 => TOTAL_ZEROS_OF_4[total - 1],
            8 => TOTAL_ZEROS_OF_8[total - 1],
            _ => TOTAL_ZEROS[total - 1],
        };
        write_code(bits, codes[zeros])?;
    }
    for (place, next) in places().zip(places().skip(1)) {
        if zeros == 0 {
            break;
        }
        let run = place - next - 1;
        write_code(bits, RUNS[zeros.min(RUNS.len()) - 1][run])?;
        zeros -= run;
    }
    Ok(())
}

fn write_code(bits: &mut impl BitWrite, code: Code) -> io::Result<()> {
    let length = code.ilog2();
    bits.write_var(length, code - (1 << length))
}

/// Writes `level_prefix` and `level_suffix` for a `levelCode`.
fn write_level(bits: &mut impl BitWrite, code: u32, suffix_length: u32) -> io::Result<()> {
    let escape = 15 << suffix_length.max(1);
    let (prefix, length, suffix) = if code >= escape {
        // Each prefix from 15 up has a suffix that is one bit longer, starting with 12.
        let excess = code - escape + (1 << 12);
        let length = excess.ilog2();
        (length + 3, length, excess - (1 << length))
    } else if suffix_length == 0 && code >= 14 {
        (14, 4, code - 14)
    } else {
        (
            code >> suffix_length,
            suffix_length,
            code % (1 << suffix_length),
        )
    };
    bits.write_var(prefix + 1 + length, 1u64 << length | u64::from(suffix))
}
