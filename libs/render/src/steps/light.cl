// From the source's samples to light. `Conversion::light` is the same in plain Rust.

typedef struct {
    Affine to_signals;
    Affine after_reshaping;
    Affine to_output_light;
    Weights source_luminance;
    Weights level;
    float neutral;   // the stored chroma of grey, which `to_signals` takes as zero
    float headroom;  // the display's white, as a part of what the output can code
} Colors;

INLINE Color signals_of(Color c, Colors colors, constant ReshapingCurve *curves) {
    // Multiplications bound the speed, so none is spent on the matrix's zeros.
    const Affine m = colors.to_signals;
#if IN_YCBCR
    const floats y = m.r.offset + m.r.r * c.r, u = c.g - colors.neutral, v = c.b - colors.neutral;
    c = (Color){y + m.r.b * v, y + m.g.g * u + m.g.b * v, y + m.b.g * u};
#else
    c = (Color){m.r.offset + m.r.r * c.r, m.g.offset + m.g.g * c.g, m.b.offset + m.b.b * c.b};
#endif
#if RESHAPE
    c = (Color){reshape(curves, c.r, c), reshape(curves + 1, c.g, c), reshape(curves + 2, c.b, c)};
    c = by_affine(colors.after_reshaping, c);
#endif
    return c;
}

// For SDR output, polynomials stand in for the formulas. `gst_hw_color::fit` gives their forms.
INLINE floats decode(floats signal) {
    signal = within(signal, 0.0f, 1.0f);
#if EXACT
    return decode_exactly(IN_TRANSFER, signal);
#elif IN_PQ
    const floats p = DECODER(signal), root_of_light = signal * p * p;
    return root_of_light * root_of_light;
#else
    const floats r = 1.0f - root(signal), root_of_light = DECODER(r);
#ifdef DECODER_TOE_END
    return signal <= DECODER_TOE_END ? signal * DECODER_TOE(signal) : root_of_light * root_of_light;
#else
    return root_of_light * root_of_light;
#endif
#endif
}

// In the output's primaries, and in units of its white.
INLINE Color light_of(Color signals, Colors colors) {
    Color c = EACH_CHANNEL(decode, signals);
#if IN_HLG && EXACT
    c = times(c, power(weighted(colors.source_luminance, c), HLG_GAMMA - 1.0f));
#elif IN_HLG
    const floats r = fourth_root(weighted(colors.source_luminance, c));
    c = times(c, HLG_GAIN(r));
#endif
    return by_matrix(colors.to_output_light, c);
}

// What the tone curve acts on.
INLINE floats level_of(Color light, Colors colors) {
    return MODE_MAX ? largest(light) : weighted(colors.level, light);
}
