/* C += A B by one instruction for each element. A and B hold pairs of bf16, and C is square. */
#include <immintrin.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };

int tdpbf16ps(int side, const uint32_t *a, const uint32_t *b, float *c) {
    static const uint8_t shapes[64] = {1, [16] = 64, 0, 64, 0, 64, [48] = 16, 16, 16};
    if (syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA))
        return 1;
    _tile_loadconfig(shapes);
    for (int64_t row = 0; row < side; row += 16)
        for (int64_t column = 0; column < side; column += 16) {
            _tile_loadd(0, c + row * side + column, 4 * side);
            _tile_loadd(1, a + row * 16, 64);
            _tile_loadd(2, b + column, 4 * side);
            _tile_dpbf16ps(0, 1, 2);
            _tile_stored(0, c + row * side + column, 4 * side);
        }
    _tile_release();
    return 0;
}

int vdpbf16ps(int side, const uint32_t *a, const uint32_t *b, float *c) {
    for (int64_t row = 0; row < side; row++)
        for (int64_t column = 0; column < side; column += 16) {
            float *sums = c + row * side + column;
            _mm512_storeu_ps(sums, _mm512_dpbf16_ps(_mm512_loadu_ps(sums),
                                                    (__m512bh)_mm512_set1_epi32((int)a[row]),
                                                    (__m512bh)_mm512_loadu_si512(b + column)));
        }
    return 0;
}
