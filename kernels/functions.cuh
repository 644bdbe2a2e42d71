// exp and erfc, for the dialects that come without them. Each is within a few ulps.

template <class T> DEVICE T power_of_two(int n) {
    if constexpr (sizeof(T) == 8)
        return tlm::bit_cast<T>((u64)(n + 1023) << 52);
    else
        return tlm::bit_cast<T>((unsigned)(n + 127) << 23);
}

template <class T> DEVICE T exponential(T x) {
    const int limit = sizeof(T) == 8 ? 750 : 110, degree = sizeof(T) == 8 ? 13 : 7;
    if (x != x)
        return x;
    if (x > (T)limit || x < (T)-limit)
        x = x < (T)0 ? -limit : limit;
    const int n = (int)((float)x * 1.442695f + (x < (T)0 ? -0.5f : 0.5f));
    // ln 2 is 355 / 512 less a little.
    const T rest = fused((T)n, fixed<T>(250514977891390734, 70), fused((T)n, fixed<T>(-355, 9), x));
    T sum = 0;
    i64 factorial = sizeof(T) == 8 ? 6227020800 : 5040;
#pragma unroll
    for (int i = degree; i > 0; factorial /= i--)
        sum = fused(sum, rest, fixed<T>(((i64)1 << 62) / factorial, 62));
    return fused(sum, rest, (T)1) * power_of_two<T>(n / 2) * power_of_two<T>(n - n / 2);
}

// The Chebyshev series, in (x - 4) / (x + 4), of (1 + 2x) exp(x^2) erfc(x).
template <class T> DEVICE T complementary_error(T x) {
    // clang-format off
    const i64 series[] = {
        1357545703212921081, -8371128564122777, -93692308153523249, 69281506676313257,
        -33151030672580919, 12215968147322775, -3616630936279788, 859675271107690,
        -157915255310509, 19811643571175, -825303251219, -279714891491, 64293485582, -2427807060,
        -1350980662, 220189044, 16243186, -7956436, 105699, 247354, -16967, -7688, 865, 256, -37};
    // clang-format on
    const T size = x > (T)28 || x < (T)-28 ? (T)28 : x < (T)0 ? -x : x;
    const T t = (size - (T)4) / (size + (T)4), square = size * size;
    T sum = 0, before = 0;
#pragma unroll
    for (int i = sizeof(T) == 8 ? 24 : 12; i >= 0; i--) {
        const T next = fused(i ? t + t : t, sum, fixed<T>(series[i], 60) - before);
        before = sum;
        sum = next;
    }
    sum = fused(sum, fused(-size, size, square), sum);
    const T tail = sum / fused((T)2, size, (T)1) * exponential(-square);
    return x < (T)0 ? (T)2 - tail : tail;
}
