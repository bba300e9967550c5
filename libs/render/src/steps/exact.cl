// The transfer functions by their formulas, for HDR output, whose codes are finest in the dark.

enum { POWER, SRGB, PQ, HLG };
typedef struct { int kind; float gamma; } Transfer;

INLINE floats power(floats x, float exponent) { return two_to_the(binary_log(greater(x, 1e-30f)) * exponent); }

INLINE floats decode_exactly(Transfer transfer, floats signal) {
    if (transfer.kind == PQ) {
        const floats p = power(signal, 1.0f / PQ_M2);
        return power((p - PQ_C1) * reciprocal(PQ_C2 - PQ_C3 * p), 1.0f / PQ_M1);
    } else if (transfer.kind == HLG) {
        const floats bright = (two_to_the((signal - HLG_C) * (M_LOG2E_F / HLG_A)) + HLG_B) * (1.0f / 12);
        return signal <= 0.5f ? signal * signal * (1.0f / 3) : bright;
    } else if (transfer.kind == SRGB) {
        const floats bright = power((signal + 0.055f) * (1.0f / 1.055f), 2.4f);
        return signal <= 0.04045f ? signal * (1.0f / 12.92f) : bright;
    }
    return power(signal, transfer.gamma);
}

INLINE floats encode_channel(Transfer transfer, floats light) {
    light = within(light, 0.0f, 1.0f);
    if (transfer.kind == PQ) {
        const floats p = power(light, PQ_M1);
        return power((PQ_C1 + PQ_C2 * p) * reciprocal(1.0f + PQ_C3 * p), PQ_M2);
    } else if (transfer.kind == HLG) {
        const floats bright = HLG_A * M_LN2_F * binary_log(greater(12.0f * light - HLG_B, 0.5f)) + HLG_C;
        return light <= 1.0f / 12 ? root(3.0f * light) : bright;
    } else if (transfer.kind == SRGB) {
        const floats bright = 1.055f * power(light, 1.0f / 2.4f) - 0.055f;
        return light <= 0.04045f / 12.92f ? light * 12.92f : bright;
    }
    return power(light, 1.0f / transfer.gamma);
}

// From a display's light, as a part of what the transfer can code.
INLINE Color encode_exactly(Transfer transfer, Weights luminance, Color c) {
    if (transfer.kind == HLG) c = times(c, power(weighted(luminance, c), 1.0f / HLG_GAMMA - 1.0f));
#define ENCODE(light) encode_channel(transfer, light)
    return EACH_CHANNEL(ENCODE, c);
}
