// Lays one overlay over the canvas. This runs only when the overlays change.

typedef struct {
    Area area;          // where it lies in the target
    int width, height;  // of its pixels, which are blue, green, red and alpha
    int premultiplied;
    float alpha;
} Overlay;

typedef struct {
    Affine to_output_light;
    Affine to_codes;
} Palette;

// Its premultiplied colour and its opacity at a pixel of the target, by a triangle filter that
// widens as it shrinks.
static float4 resampled(global const uchar4 *pixels, Overlay overlay, int x, int y) {
    const int2 at = (int2)(x - overlay.area.left, y - overlay.area.top);
    if (at.x < 0 || at.y < 0 || at.x >= overlay.area.width || at.y >= overlay.area.height) return 0.0f;
    const float2 ratio = (float2)(overlay.width, overlay.height)
                         / (float2)(overlay.area.width, overlay.area.height);
    const float2 centre = (convert_float2(at) + 0.5f) * ratio - 0.5f, reach = fmax(ratio, 1.0f);
    const int2 first = convert_int2(floor(centre - reach)) + 1, end = convert_int2(ceil(centre + reach));
    float4 sum = 0.0f;
    float total = 0.0f;
    for (int row = first.y; row < end.y; row++) {
        for (int column = first.x; column < end.x; column++) {
            const float2 weights = 1.0f - fabs((float2)(column, row) - centre) / reach;
            const size_t index = (size_t)nearest_within(row, overlay.height) * overlay.width
                                 + nearest_within(column, overlay.width);
            float4 pixel = convert_float4(pixels[index]) * (1.0f / 255);
            if (!overlay.premultiplied) pixel.xyz *= pixel.w;
            sum += pixel * (weights.x * weights.y);
            total += weights.x * weights.y;
        }
    }
    return sum * (overlay.alpha / total);
}

// The target's codes by their opacity.
typedef struct { Color codes; floats opacity; } Layer;

// At x + 2 * lane.
static Layer layer_at(global const uchar4 *pixels, Overlay overlay, Palette palette, int x, int y) {
    union { floats all; float each[LANES]; } r, g, b, a;
    for (int n = 0; n < LANES; n++) {
        const float4 pixel = resampled(pixels, overlay, x + 2 * n, y);
        b.each[n] = pixel.x, g.each[n] = pixel.y, r.each[n] = pixel.z, a.each[n] = pixel.w;
    }
#define STRAIGHT(premultiplied) lesser(premultiplied * reciprocal(greater(a.all, 1e-6f)), 1.0f)
    Color c = {STRAIGHT(r.all), STRAIGHT(g.all), STRAIGHT(b.all)};
#if CHANGES_LIGHT
#define DECODE(signal) decode_exactly(IN_TRANSFER, signal)
    c = by_matrix(palette.to_output_light, EACH_CHANNEL(DECODE, c));
    c = encode_exactly(OUT_TRANSFER, OUT_LUMINANCE, c);
#endif
    return (Layer){times(by_affine(palette.to_codes, c), a.all), a.all};
}

// The share that a pixel has in a sample. Pixels are counted from the block's first.
INLINE float share_in(int sample, int column, int line) {
    if (!is_subsampled(sample)) return column == column_of(sample) && line == line_of(sample);
    const float across = OUT_LEFT_SITED ? (column == 0 ? 0.5f : 0.25f) : (column < 0 ? 0.0f : 0.5f);
    return across * (OUT_TOP_SITED ? line == 0 : 0.5f);
}

static void compose_block(const Block *block, global uints *canvas, Strip strip, int is_lowest,
                          global const uchar4 *pixels, Overlay overlay, Palette palette) {
    // Chroma's filter carries an overlay one pixel to the right.
    Area reach = overlay.area;
    reach.width++;
    const bool is_covered = touches(block, reach);
    if (!is_covered && !is_lowest) return;

    floats code[SAMPLES], opacity[SAMPLES];
    EACH_SAMPLE(i) code[i] = opacity[i] = 0.0f;
    for (int line = 0; line < 2 && is_covered; line++) {
        for (int column = OUT_SUBSAMPLED ? -1 : 0; column < 2; column++) {
            const Layer layer = layer_at(pixels, overlay, palette, block->x + column, block->y + line);
            EACH_SAMPLE(i) {
                const float share = share_in(i, column, line);
                code[i] += share * CHANNEL(layer.codes, component_of(i));
                opacity[i] += share * layer.opacity;
            }
        }
    }
    EACH_SAMPLE(i) {
        global uints *word = &canvas[canvas_index(block, strip, i)];
        const uints below = is_lowest ? (uints)0 : *word;
        const floats through = 1.0f - opacity[i];
        *word = nearest_code((opacity[i] + through * opacity_in(below)) * 65535, 65535) << 16
                | nearest_code((code[i] + through * code_in(below)) * (65535 / MAX_CODE), 65535);
    }
}

kernel void compose(global uints *canvas, Strip strip, int is_lowest, global const uchar4 *pixels,
                    Overlay overlay, Palette palette) {
    FOR_ROWS(pair, (int)get_global_id(1), strip.area.height / 2) {
        if (2 * pair >= strip.area.height) return;
        FOR_RUNS(x, strip.area.width) {
            Block block;
            block.x = strip.area.left + x, block.y = strip.area.top + 2 * pair;
            compose_block(&block, canvas, strip, is_lowest, pixels, overlay, palette);
        }
    }
}
