// Dolby Vision's reshaping, from coded components back to the values that were graded.

// As in the HDR meta.
typedef struct { float start, polynomial[3], mmr[3 * 7]; } Piece;
typedef struct { uint count; float range[2]; Piece pieces[8]; } ReshapingCurve;

INLINE floats reshape(constant ReshapingCurve *curve, floats own, Color c) {
    const floats x = within(own, curve->range[0], curve->range[1]);
    floats result = 0.0f;
    for (uint i = 0; i < curve->count; i++) {
        constant Piece *piece = &curve->pieces[i];
        floats sum = piece->polynomial[0] + x * (piece->polynomial[1] + x * piece->polynomial[2]);
#if RESHAPE_MMR
        const floats terms[7] = {c.r, c.g, c.b, c.r * c.g, c.r * c.b, c.g * c.b, c.r * c.g * c.b};
        UNROLLED for (int k = 0; k < 7; k++) {
            const floats t = terms[k];
            sum += t * (piece->mmr[k] + t * (piece->mmr[7 + k] + t * piece->mmr[14 + k]));
        }
#endif
        result = x >= (i ? piece->start : -INFINITY) ? sum : result;
    }
    return within(result, 0.0f, 1.0f);
}
