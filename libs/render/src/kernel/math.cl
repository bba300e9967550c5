// Colours and codes, a vector of them at a time.

typedef struct { floats r, g, b; } Color;

typedef struct { float r, g, b, offset; } Weights;
typedef struct { Weights r, g, b; } Affine;

#define CHANNEL(c, n) ((n) == 0 ? (c).r : (n) == 1 ? (c).g : (c).b)
#define EACH_CHANNEL(f, c) ((Color){f(c.r), f(c.g), f(c.b)})

INLINE floats weighted(Weights w, Color c) { return w.r * c.r + w.g * c.g + w.b * c.b; }
INLINE floats shifted(Weights w, Color c) { return w.offset + w.r * c.r + w.g * c.g + w.b * c.b; }

INLINE Color by_matrix(Affine m, Color c) {
    return (Color){weighted(m.r, c), weighted(m.g, c), weighted(m.b, c)};
}

INLINE Color by_affine(Affine m, Color c) {
    return (Color){shifted(m.r, c), shifted(m.g, c), shifted(m.b, c)};
}

INLINE Color times(Color c, floats gain) { return (Color){c.r * gain, c.g * gain, c.b * gain}; }
INLINE floats largest(Color c) { return greater(greater(c.r, c.g), c.b); }

// Not a number becomes `low`.
INLINE floats within(floats x, float low, float high) { return lesser(greater(x, low), high); }

// Adding this leaves the nearest integer in a float's low bits.
#define ROUNDER 0x1p23f
INLINE uints low_bits(floats x) { return as_uints(x) & 0xffffu; }

// Rounds to a code of up to 16 bits.
INLINE uints nearest_code(floats x, float max_code) { return low_bits(within(x, 0.0f, max_code) + ROUNDER); }
