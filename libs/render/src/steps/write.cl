// Writes a block's samples into the target, as its element type and in its format.

// The R2 sequence: a fixed pattern whose neighbours differ as much as they can, in integers so that
// it is the same on every device. Its 64 levels lie about 1.5, and stop short of half a code either
// way, so that a value that is a whole code stays that code.
INLINE floats noise(const Block *block, int sample) {
    const uint across = 0xc13fa9a9u, down = 0x91e10da5u;
    const int halved = is_subsampled(sample);
    const uint x = (block->x + column_of(sample)) >> halved, y = (block->y + line_of(sample)) >> halved;
    const uints phase = as_uints(LANE_NUMBERS) * ((2 >> halved) * across) + (x * across + y * down);
    return as_floats((phase >> 9 & 0x3fu << 17) | as_uint(1.0f + 1.0f / 128));
}

// How codes become elements: floats by a factor and a term for each component, and integers with
// all of the noise or none.
typedef struct { Weights gain, bias; float noise; } Rounding;

INLINE uints element_of(const Block *block, int sample, Rounding rounding) {
#if OUT_FLOAT
    const int n = component_of(sample);
    const floats code = within(block->samples[sample], 0.0f, MAX_CODE);
    const floats value = code * CHANNEL(rounding.gain, n) + CHANNEL(rounding.bias, n);
    if (TARGET.first.bytes == 4) return as_uints(value);
    ushorts halves;
    JOIN(vstore_, WIDE(half))(value, 0, (half *)&halves);
    return CONVERT(halves, uint);
#else
    const float top = CLAMPS_TO_ONE_FREELY ? 1.0f : MAX_CODE, scale = top / MAX_CODE;
    const float sign = is_subsampled(sample) && component_of(sample) == 2 ? -1.0f : 1.0f;
    const float strength = rounding.noise * (sign * scale);
    const floats dither = noise(block, sample) * strength - 1.5f * strength;
    const floats clamped = within(block->samples[sample] * scale + dither, 0.0f, top);
    return low_bits(clamped * (MAX_CODE / top) + ROUNDER) << OUT_SHIFT;
#endif
}

// Writes the low `word` bytes of each lane from byte `at` of a row, as far as the row goes.
INLINE void store_within(global uchar *row, int row_bytes, int at, int word, uints words) {
    if (OUT_PADDED || (TARGET.widest_word > 0 && at + LANES * word <= row_bytes)) {
        store(row + at, word, words);
        return;
    }
    const union { uints all; uint each[LANES]; } lanes = {words};
    for (int i = 0; i < LANES * word && at + i < row_bytes; i++)
        row[at + i] = lanes.each[i / word] >> 8 * (i % word);
}

// One line of the block in the plane of component `n`, with all the components that share it.
INLINE void write_line(const Block *block, const uints elements[SAMPLES], int n, int line,
                       global uchar *restrict target, Component component) {
    const Packing packing = NTH(TARGET, n);
    const int y = (block->y >> packing.half_y) + line;
    if (y >= component.height) return;

    // Each lane's bytes are cut into WORDS words, which are then dealt out in order.
    const int columns = packing.half_x ? 1 : 2, bytes = columns * packing.pitch;
    const int word = bytes / WORDS;
    uints words[WORDS];
    UNROLLED for (int i = 0; i < WORDS; i++) words[i] = OUT_OPAQUE;
    UNROLLED for (int i = 0; i < 6; i++) {
        const int other = i / 2, column = i % 2, at = column * packing.pitch + NTH(TARGET, other).at;
        if (NTH(TARGET, other).plane == packing.plane && column < columns)
            words[at / word] |= elements[sample_for(other, column, line)] << 8 * (at % word);
    }

    global uchar *row = target + component.offset + (long)y * component.stride;
    const int start = (block->x >> packing.half_x) * packing.pitch;
    const int row_bytes = component.width * packing.pitch;
    UNROLLED for (int i = 0; i < WORDS; i++) {
#define WORD(lane) LANE(words[(i * LANES + lane) % WORDS], (i * LANES + lane) / WORDS)
        const int at = start + i * LANES * word;
        if (i > 0 && at >= row_bytes) return;
        will_write(row + at + 2 * component.stride);
        store_within(row, row_bytes, at, word, (uints)(EACH_LANE(WORD)));
    }
}

INLINE void write_target(const Block *block, global uchar *restrict target, ulong start, Image out,
                         Rounding rounding) {
    uints elements[SAMPLES];
    EACH_SAMPLE(i) elements[i] = element_of(block, i, rounding);
    UNROLLED for (int line = 0; line < 2; line++) UNROLLED for (int n = 0; n < 3; n++) {
        const Packing packing = NTH(TARGET, n);
        const bool has_own_plane = n == 0 || packing.plane != NTH(TARGET, n - 1).plane;
        if (has_own_plane && (line == 1 || !packing.half_y))
            write_line(block, elements, n, packing.half_y ? 0 : line, target + start, NTH(out, n));
    }
}
