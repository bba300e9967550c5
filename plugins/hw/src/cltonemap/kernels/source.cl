// From the source's samples to light.

typedef struct { floats r, g, b; } Color;
typedef struct { float row[3][4]; } Affine;

typedef struct {
    Affine to_signals;
    Affine after_reshaping;
    Affine to_output_light;
    Affine to_codes;
    float scene_luminance[3];  // HLG's weights
    float level_weights[3];
    float neutral;  // the stored chroma of grey, which `to_signals` takes as zero
    uint noise_mask, noise_bits;
} Colors;

// As in the HDR meta.
typedef struct { float start, polynomial[3], mmr[3][7]; } Piece;
typedef struct { uint count; float range[2]; Piece pieces[8]; } ReshapingCurve;

#define WEIGHTED(weights, c) (weights[0] * c.r + weights[1] * c.g + weights[2] * c.b)
#define AFFINE_ROW(m, c) (m[3] + m[0] * c.r + m[1] * c.g + m[2] * c.b)
#define EACH_ROW(form, m, c) ((Color){form(m.row[0], c), form(m.row[1], c), form(m.row[2], c)})
#define EACH_CHANNEL(f, c) ((Color){f(c.r), f(c.g), f(c.b)})

// The value `position` samples on from `here`, for a position from -1 to 1.
#define BETWEEN(before, here, after, position)                     \
    (position == 0.0f  ? here                                      \
     : position < 0.0f ? here + (before - here) * -(position)      \
                       : here + (after - here) * (position))

// Where a block's row or column 0 or 1 lies among the chroma samples.
#define CHROMA_AT(first, n) ((first) + CHROMA_STEP * (n))

// One component of row `n` of the block at x, y: its even and its odd columns.
INLINE void load_row(global const uchar *frame, Plane plane, Layout layout, int x, int y, int n,
                     bool inside, floats *even, floats *odd) {
    const float down = layout.half_y ? CHROMA_AT(CHROMA_Y, n) : 0.0f;
    const int row = layout.half_y ? y >> 1 : y + n;
    global const uchar *above = row_of(frame, plane, row - 1);
    global const uchar *here = row_of(frame, plane, row);
    global const uchar *below = row_of(frame, plane, row + 1);
#define COLUMNS(read) BETWEEN(read(above), read(here), read(below), down)
#define HALF_ROW(row) load(row, plane, layout, (x >> 1), 0, 1, inside)
#define LEFT_OF_IT(row) load_one(row, plane, layout, (x >> 1) - 1)
#define RIGHT_OF_IT(row) load_one(row, plane, layout, (x >> 1) + LANES)
#define EVEN_COLUMNS(row) load(row, plane, layout, x, 0, 2, inside)
#define ODD_COLUMNS(row) load(row, plane, layout, x, 1, 2, inside)
    if (layout.half_x) {
        const floats own = COLUMNS(HALF_ROW);
        const floats left = (floats)(COLUMNS(LEFT_OF_IT), BUT_LAST(own));
        const floats right = (floats)(BUT_FIRST(own), COLUMNS(RIGHT_OF_IT));
        *even = BETWEEN(left, own, right, CHROMA_AT(CHROMA_X, 0));
        *odd = BETWEEN(left, own, right, CHROMA_AT(CHROMA_X, 1));
    } else {
        *even = COLUMNS(EVEN_COLUMNS);
        *odd = COLUMNS(ODD_COLUMNS);
    }
}

typedef struct { Color even, odd; } Row;

INLINE Row load_pixels(global const uchar *frame, const Planes *planes, int x, int y, int n,
                       bool inside) {
    Row row;
    load_row(frame, planes->of[0], IN_0, x, y, n, inside, &row.even.r, &row.odd.r);
    load_row(frame, planes->of[1], IN_1, x, y, n, inside, &row.even.g, &row.odd.g);
    load_row(frame, planes->of[2], IN_2, x, y, n, inside, &row.even.b, &row.odd.b);
    return row;
}

#if CHANGES_LIGHT

#if RESHAPE
INLINE floats reshape(constant ReshapingCurve *curve, floats own, Color c) {
    const floats x = within(own, curve->range[0], curve->range[1]);
    floats result = 0.0f;
    for (uint i = 0; i < curve->count; i++) {
        constant Piece *piece = &curve->pieces[i];
        floats sum = piece->polynomial[0] + x * (piece->polynomial[1] + x * piece->polynomial[2]);
#if RESHAPE_MMR
        const floats terms[7] = {c.r, c.g, c.b, c.r * c.g, c.r * c.b, c.g * c.b, c.r * c.g * c.b};
#pragma unroll
        for (int k = 0; k < 7; k++) {
            const floats t = terms[k];
            sum += t * (piece->mmr[0][k] + t * (piece->mmr[1][k] + t * piece->mmr[2][k]));
        }
#endif
        result = x >= (i ? piece->start : -INFINITY) ? sum : result;
    }
    return within(result, 0.0f, 1.0f);
}
#endif

INLINE floats decode(floats signal) {
    signal = within(signal, 0.0f, 1.0f);
#if PQ
    const floats p = DECODER(signal);
    const floats root_of_light = signal * p * p;
#else
    const floats r = root(signal);
    const floats root_of_light = DECODER(r);
#endif
    const floats light = root_of_light * root_of_light;
#ifdef DECODER_TOE_END
    return signal <= DECODER_TOE_END ? signal * DECODER_TOE(signal) : light;
#else
    return light;
#endif
}

INLINE Color signals_of(Color c, const Colors *colors, constant ReshapingCurve *curves) {
    // Multiplications bound the speed, so none is spent on the matrix's zeros.
#define M colors->to_signals.row
#if IN_YCBCR
    const floats y = M[0][3] + M[0][0] * c.r, u = c.g - colors->neutral, v = c.b - colors->neutral;
    c = (Color){y + M[0][2] * v, y + M[1][1] * u + M[1][2] * v, y + M[2][1] * u};
#else
    c = (Color){M[0][3] + M[0][0] * c.r, M[1][3] + M[1][1] * c.g, M[2][3] + M[2][2] * c.b};
#endif
#if RESHAPE
    c = (Color){reshape(curves, c.r, c), reshape(curves + 1, c.g, c), reshape(curves + 2, c.b, c)};
    c = EACH_ROW(AFFINE_ROW, colors->after_reshaping, c);
#endif
    return c;
}

// In the output's primaries, and in units of its white.
INLINE Color light_of(Color c, const Colors *colors) {
    c = EACH_CHANNEL(decode, c);
#ifdef HLG_GAIN
    const floats r = fourth_root(WEIGHTED(colors->scene_luminance, c));
    const floats gain = HLG_GAIN(r);
    c = (Color){c.r * gain, c.g * gain, c.b * gain};
#endif
    return EACH_ROW(WEIGHTED, colors->to_output_light, c);
}

INLINE floats largest(Color c) { return greater(greater(c.r, c.g), c.b); }

INLINE floats level_of(Color light, const Colors *colors) {
    return MODE_MAX ? largest(light) : WEIGHTED(colors->level_weights, light);
}

#endif
