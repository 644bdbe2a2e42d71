/* Small, thin and batched products, which the direct and dots families take. */
#include "cpu_trials.h"

/* Products with no epilogue but the store. Most are small, and some have many batches. */
static bool check_small(int index, char failure[FAILURE_BYTES]) {
    trial self = random_trial(1000000 + (uint64_t)index, 40);
    self.alpha = 1;
    self.beta = 0;
    self.no_product = false;
    self.bias = self.scale[0].type = self.scale[1].type = TLM_TYPE_NONE;
    self.activation = TLM_ACTIVATION_NONE;
    self.k = index % 4 == 1 ? self.k + (index & 4 ? 260 : 129) : min64(self.k, 80);
    self.n = index & 1 ? round_up(self.n, index & 2 ? 8 : 16) : self.n;
    self.d_layout = index % 8 ? ROWS : COLUMNS;
    self.batch[2] = index % 16 == 5 ? 40 : self.batch[2];
    if (index % 3 == 0)
        self.a = self.b = self.d = weights[index / 3 % 4];
    return run(self, failure);
}

/* One or two long axes, or many batches, through each thin family. Most have no epilogue. */
static bool check_thin(int index, char failure[FAILURE_BYTES]) {
    static const int64_t longest[][4] = {{9, 9, 9, 700},    {3000, 5, 9, 1},  {5, 3000, 9, 1},
                                         {5, 5, 20000, 1},  {40, 70, 600, 1}, {300, 1200, 5, 1},
                                         {2, 2, 300000, 1}, {20, 40, 40, 30}};
    const int64_t *most = longest[index % COUNT_OF(longest)];
    uint64_t state = (uint64_t)index;
    trial self = random_trial(3000000 + (uint64_t)index, 9);
    if (next_random(&state) % 3)
        self = (trial){.a = self.a,
                       .b = self.b,
                       .d = self.d,
                       .a_layout = self.a_layout,
                       .b_layout = self.b_layout,
                       .d_layout = index % 5 ? ODD_ROWS : self.d_layout,
                       .values = self.values,
                       .seed = self.seed};
    if (self.a != TLM_E2M1X2 && self.b != TLM_E2M1X2 && !self.bias && !self.scale[0].type &&
        !self.scale[1].type && index % 7 > 1)
        self.a = self.b = self.d = weights[next_random(&state) % 4];
    self.family = families[next_random(&state) % 2 ? BY_DIRECT : BY_DOTS];
    self.m = 1 + (int64_t)(next_random(&state) % (uint64_t)most[0]);
    self.n = 1 + (int64_t)(next_random(&state) % (uint64_t)most[1]);
    self.k = 1 + (int64_t)(next_random(&state) % (uint64_t)most[2]);
    self.k += self.a == TLM_E2M1X2 || self.b == TLM_E2M1X2 ? self.k & 1 : 0;
    self.batch[0] = most[3] > 1 ? 2 : 0;
    self.batch[1] = 0;
    self.dense = next_random(&state) % 2 && self.a != TLM_E2M1X2 && self.b != TLM_E2M1X2;
    self.batch[2] = (int64_t)(next_random(&state) % (uint64_t)most[3]);
    return run(self, failure);
}

/* The direct kernel's tiles for a few sums with a long K, and for rows of four vectors. */
static bool check_direct_tiles(int index, char failure[FAILURE_BYTES]) {
    static const tlm_type types[] = {TLM_F32, TLM_F64, TLM_BF16};
    const tlm_type type = types[index % 3];
    const int64_t lanes = type == TLM_F64 ? 8 : 16, turn = index / 3;
    const bool is_long = turn < 28;
    return run((trial){.family = "direct",
                       .a = type,
                       .b = type,
                       .d = type,
                       .m = is_long ? 1 + turn % 7 : 2 * (turn - 26),
                       .n = is_long ? lanes / 2 - turn / 7 % 2 : 4 * lanes - turn % 3,
                       .k = is_long    ? 1024 + 777 * (turn / 7)
                            : turn & 1 ? 34
                                       : 600,
                       .b_layout = ROWS,
                       .batch = {0, 0, turn % 2 * 3},
                       .values = (value_kind)(turn % VALUE_KINDS),
                       .seed = (uint64_t)index},
               failure);
}

/* Plain products whose kernels write D themselves, with every kind of edge of a matrix unit's
 * tiles, in one block of K and in several. */
static bool check_stored(int index, char failure[FAILURE_BYTES]) {
    static const tlm_type types[][3] = {{TLM_BF16, TLM_BF16, TLM_BF16},
                                        {TLM_BF16, TLM_BF16, TLM_F32},
                                        {TLM_E4M3, TLM_E2M1X2, TLM_BF16},
                                        {TLM_U8, TLM_I8, TLM_I32},
                                        {TLM_I8, TLM_U8, TLM_I32}};
    static const int64_t longest[][3] = {
        {70, 70, 140}, {40, 1300, 70}, {600, 70, 300}, {70, 50, 2500}};
    const tlm_type *type = types[index % COUNT_OF(types)];
    const int64_t *most = longest[index / 2 % COUNT_OF(longest)];
    uint64_t state = (uint64_t)index;
    trial self = {.family = index & 1 ? "direct" : "panels",
                  .a = type[0],
                  .b = type[1],
                  .d = type[2],
                  .a_layout = index % 7 ? index % 3 ? ROWS : ODD_ROWS : COLUMNS,
                  .b_layout = index / 8 & 1 ? ROWS : COLUMNS,
                  .packed = index % 11 == 0,
                  .values = (value_kind)(next_random(&state) % VALUE_KINDS),
                  .seed = (uint64_t)index};
    self.m = 1 + (int64_t)(next_random(&state) % (uint64_t)most[0]);
    self.n = round_up(1 + (int64_t)(next_random(&state) % (uint64_t)most[1]), index % 3 ? 16 : 2);
    self.k = round_up(1 + (int64_t)(next_random(&state) % (uint64_t)most[2]), index % 5 ? 2 : 64);
    return run(self, failure);
}

/* Each pair of signs of 8-bit integers, in each layout, from one tile to several blocks of K. */
static bool check_bytes(int index, char failure[FAILURE_BYTES]) {
    static const int64_t longest[][4] = {
        {20, 20, 20, 1}, {70, 70, 70, 1}, {9, 9, 9, 300}, {700, 9, 40, 1}, {12, 70, 9000, 1}};
    const int64_t *most = longest[index / 4 % COUNT_OF(longest)];
    uint64_t state = (uint64_t)index;
    trial self = {.family = "direct",
                  .a = index & 1 ? TLM_I8 : TLM_U8,
                  .b = index & 2 ? TLM_I8 : TLM_U8,
                  .d = index % 9 ? TLM_I32 : TLM_F32,
                  .packed = index % 7 == 0,
                  .seed = (uint64_t)index};
    self.a_layout = (layout)(next_random(&state) % LAYOUTS);
    self.b_layout = (layout)(next_random(&state) % LAYOUTS);
    self.d_layout = (layout)(next_random(&state) % LAYOUTS);
    self.m = 1 + (int64_t)(next_random(&state) % (uint64_t)most[0]);
    self.n = 1 + (int64_t)(next_random(&state) % (uint64_t)most[1]);
    self.k = round_up(1 + (int64_t)(next_random(&state) % (uint64_t)most[2]), index % 3 ? 1 : 4);
    self.batch[2] = (int64_t)(next_random(&state) % (uint64_t)most[3]);
    return run(self, failure);
}

int count_thin_failures(void) {
    return thinned(500, check_small) + thinned(320, check_thin) + thinned(160, check_stored) +
           thinned(108, check_direct_tiles) + thinned(240, check_bytes);
}
