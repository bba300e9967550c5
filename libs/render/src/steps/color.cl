// Takes a block's pixels from the source's samples to the output's signals. `Conversion::apply` is
// the same in plain Rust, with the reasons.

// The tone curve is a table of straight segments, indexed by the leading bits of the level.
INLINE void apply_curve(floats level[VECTORS], global const float2 *restrict segments) {
#if TONE_MAP
    uints index[VECTORS];
    floats at_zero[VECTORS], slope[VECTORS];
    EACH_VECTOR(i)
        index[i] = (as_uints(within(level[i], FIRST_LEVEL, LAST_LEVEL)) >> NODE_SHIFT) - FIRST_NODE;
    look_up(segments, index, at_zero, slope);
    EACH_VECTOR(i) level[i] = at_zero[i] + slope[i] * level[i];
#endif
    EACH_VECTOR(i) level[i] = within(level[i], 0.0f, 1.0f);
}

// Adds as much grey as brings a colour into the gamut, and gives the level that it then has.
INLINE floats bring_into_gamut(Color *c, floats level, Colors colors) {
    const floats lack = lesser(c->b, 0.0f);
    const floats grey = lesser(lesser(c->r, c->g), lack);
    const floats blue = lesser(lesser(c->r * BLUE_FOR_RED, c->g * BLUE_FOR_GREEN), lack);
    *c = (Color){c->r - grey, c->g - grey, c->b - blue};
    const floats summed = level - grey + colors.level.b * (grey - blue);
    return greater(MODE_MAX ? largest(*c) : summed, 1e-20f);
}

// Gives a colour of level `from` the level `to`, or as much of it as fits. Returns the rest.
INLINE floats bring_to_level(Color *c, floats from, floats to) {
    const floats gain = to * reciprocal(greater(largest(*c) * to, from));
    *c = times(*c, gain);
    return to - gain * from;
}

#if EXACT
INLINE void encode(Color c[VECTORS], Colors colors) {
    EACH_VECTOR(i) c[i] = encode_exactly(OUT_TRANSFER, OUT_LUMINANCE, times(c[i], colors.headroom));
}
#else
INLINE floats signal_of_root(floats r) {
#ifdef ENCODER_TOE_END
    return r <= ENCODER_TOE_END ? r * r * (r * r) * ENCODER_TOE_SLOPE : r * ENCODER(r);
#else
    return r * ENCODER(r);
#endif
}

INLINE void encode(Color c[VECTORS], Colors colors) {
    EACH_VECTOR(i) c[i] = EACH_CHANNEL(fourth_root, c[i]);
    EACH_VECTOR(i) c[i] = EACH_CHANNEL(signal_of_root, c[i]);
}
#endif

INLINE Color whitened(Color c, floats by) {
    const floats blue_by = by * BLUE_WHITENING;
    return (Color){c.r * (1.0f - by) + by, c.g * (1.0f - by) + by, c.b * (1.0f - blue_by) + blue_by};
}

INLINE void convert_colors(Block *block, Colors colors, constant ReshapingCurve *curves,
                           global const float2 *restrict segments) {
    Color *c = block->pixels;
    floats level[VECTORS], raised[VECTORS];
    EACH_VECTOR(i) c[i] = signals_of(c[i], colors, curves);
    EACH_VECTOR(i) c[i] = light_of(c[i], colors), level[i] = level_of(c[i], colors);
    EACH_VECTOR(i) raised[i] = bring_into_gamut(&c[i], level[i], colors);
#if MODE_RGB
    floats r[VECTORS], g[VECTORS], b[VECTORS];
    EACH_VECTOR(i) {
        const Color own = times(c[i], greater(level[i], 0.0f) * reciprocal(raised[i]));
        r[i] = own.r, g[i] = own.g, b[i] = own.b;
    }
    apply_curve(r, segments), apply_curve(g, segments), apply_curve(b, segments);
    EACH_VECTOR(i) c[i] = (Color){r[i], g[i], b[i]};
    encode(c, colors);
#else
    floats excess[VECTORS];
    apply_curve(level, segments);
    EACH_VECTOR(i) excess[i] = bring_to_level(&c[i], raised[i], level[i]);
    encode(c, colors);
    EACH_VECTOR(i) c[i] = whitened(c[i], excess[i]);
#endif
}
