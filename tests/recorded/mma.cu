// One mma.sync for each 16 x 8 tile of C. record.py defines the names in capitals, and Word.
extern "C" __global__ void issue(const unsigned *a, const unsigned *b, Word *c) {
    int row = 16 * blockIdx.x + threadIdx.x / 4, column = 8 * blockIdx.y + threadIdx.x / 4;
    int part = threadIdx.x % 4;
    Word d[2 * HALF], *place[2 * HALF];
    for (int i = 0; i < 2 * HALF; i++) {
        place[i] = c + ((row + i / HALF * 8) * SIDE / 2 + 4 * blockIdx.y + part) * HALF + i % HALF;
        d[i] = *place[i];
    }
    ISSUE;
    for (int i = 0; i < 2 * HALF; i++)
        *place[i] = d[i];
}
