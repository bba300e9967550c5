// The kernel that runs ahead of `draw`, where the source must be measured or resampled.
//
// Launches bound the rate of small frames, so one does both: the first work groups measure, and the
// others resample meanwhile. A GPU then does not idle while one group makes the curve either.

kernel void prepare(global const uchar *restrict source, Image in
#if MEASURES
                    , Colors colors, constant ReshapingCurve *curves, global Tone *tone, Axes axes,
                    int fresh
#endif
#if RESAMPLES
                    , global uchar *restrict scaled, Image out, Filters vertical, Filters horizontal,
                    global const int *restrict tables
#endif
) {
    ON_CHIP union {
#if MEASURES
        Shared shared;
#endif
#if RESAMPLES
        Line line;
#endif
    } own;
    const int group = get_group_id(1), share = group - MEASURES * MEASURING_GROUPS;
#define ADAPT adapt(group, &own.shared, source, in, colors, curves, tone, axes, fresh)
#define RESAMPLE resample(share, &own.line, source, in, scaled, out, vertical, horizontal, tables)
#if MEASURES && RESAMPLES
    if (share < 0) ADAPT;
    else RESAMPLE;
#elif MEASURES
    ADAPT;
#else
    RESAMPLE;
#endif
}
