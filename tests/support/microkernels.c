#include "microkernels.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "cpu/isa.h"
#include "trial.h"

enum { MOST_ROWS = 96, MOST_COLUMNS = 192, MOST_DEPTH = 512, MOST_SEGMENTS = 16 };

typedef enum { WORDS, STORED, ALONG_K, ALONG_N } mode;

static const struct {
    mode how;
    int needs;
    bool scales[2];
    bool scales_lanes;
} modes[] = {{WORDS, 0},
             {WORDS, ACCUMULATES, {false, true}},
             {WORDS, ACCUMULATES, {true, true}},
             {STORED, DECODES},
             {STORED, DECODES, {true, false}},
             {ALONG_N, GEMV},
             {ALONG_K, GEMV},
             {ALONG_K, GEMV | ACCUMULATES, {true, true}},
             {ALONG_K, GEMV | DECODES, {false, true}, .scales_lanes = true}};

/* The elements of each word. i16 has no type of its own. */
static const tlm_type elements[WORD_COUNT] = {
    [WORD_F32] = TLM_F32,        [WORD_F64] = TLM_F64,      [WORD_I32] = TLM_I32,
    [WORD_BF16_PAIR] = TLM_BF16, [WORD_F16_PAIR] = TLM_F16, [WORD_I8_QUAD] = TLM_I8};

typedef struct {
    const tlmi_kernel_row *kernel;
    int64_t lanes, parts; /* of a step along K */
    mode how;
    bool integer, offset, lifted, scales_lanes;
    tlmi_panel_block block; /* also what a gemv's block is made from */
    int64_t run_pitch;
    uint64_t state;
    double left[MOST_ROWS][MOST_DEPTH], right[MOST_COLUMNS][MOST_DEPTH];
    double scales[2][MOST_COLUMNS][MOST_SEGMENTS], start[MOST_ROWS][MOST_COLUMNS];
    guarded memory[5];
} bench;

static int64_t below(bench *self, int64_t limit) {
    return (int64_t)(next_random(&self->state) % (uint64_t)limit);
}

/* Floats are small whole numbers, which every type holds and sums exactly. */
static double draw(bench *self, tlm_type type) {
    if (self->integer)
        return (double)(below(self, 256) - (type == TLM_I8 ? 128 : 0));
    return (double)(below(self, 4) * (type != TLM_U8 && below(self, 2) ? -1 : 1));
}

static char *allocate(bench *self, int which, int64_t bytes) {
    self->memory[which] = guarded_create((size_t)bytes, self->state & 1);
    return memset(self->memory[which].bytes, 0, (size_t)bytes);
}

static void put(tlm_type type, char *words, int64_t at, double value) {
    if (type)
        tlmi_store(type, words, at, value, false);
    else
        ((int16_t *)words)[at] = (int16_t)value;
}

static int64_t padded_depth(const bench *self) {
    const int64_t depth = tlmi_word_depth(self->kernel->word);
    return round_up(self->block.depth, self->how == ALONG_K ? self->lanes * self->parts * depth
                                                            : max64(self->kernel->depth, depth));
}

static bool meets_e4m3(const bench *self) {
    return self->how >= ALONG_K && self->block.right_type == TLM_E4M3 &&
           self->kernel->word == WORD_F32;
}

static int64_t padded_rows(const bench *self) {
    return self->how >= ALONG_K && (self->block.rows > 2 || (meets_e4m3(self) && !self->lifted))
               ? CPU_FEW_ROWS
               : round_up(self->block.rows,
                          self->kernel->traits & WHOLE_STRIPS ? self->kernel->rows : 1);
}

static int64_t padded_columns(const bench *self) {
    const tlmi_kernel_row *kernel = self->kernel;
    return round_up(self->block.columns, self->how == ALONG_K            ? 1
                                         : self->how == ALONG_N          ? 64
                                         : self->how == STORED           ? kernel->decoded_columns
                                         : kernel->word == WORD_F16_PAIR ? kernel->columns
                                         : kernel->word == WORD_F64      ? PANEL_COLUMNS / 2
                                                                         : PANEL_COLUMNS);
}

static void make_left(bench *self) {
    tlmi_panel_block *block = &self->block;
    const tlmi_word_kind word = self->kernel->word;
    const tlm_type type = self->integer ? block->left_type : TLM_I8;
    const int64_t depth = tlmi_word_depth(word), round = self->lanes * self->parts;
    block->left_pitch = padded_depth(self) / depth * tlmi_word_bytes(word);
    char *rows = allocate(self, 0, padded_rows(self) * block->left_pitch);
    for (int64_t i = 0; i < block->rows; i++)
        for (int64_t k = 0; k < block->depth; k++) {
            int64_t at = k / depth;
            if (self->how == ALONG_K && !tlmi_widens_in_order(block->right_type, word))
                at = at / round * round + at % self->parts * self->lanes + at % round / self->parts;
            put(word == WORD_I8_QUAD ? type : elements[word], rows + i * block->left_pitch,
                at * depth + k % depth,
                (self->left[i][k] = draw(self, type)) * (self->lifted ? E4M3_LIFT : 1));
        }
    if (self->offset)
        tlmi_offset_bytes(rows, padded_rows(self) * block->left_pitch);
    block->left = rows;
}

static void make_right(bench *self) {
    tlmi_panel_block *block = &self->block;
    const tlmi_word_kind word = self->kernel->word;
    const tlm_type type =
        self->how != WORDS || word == WORD_I8_QUAD ? block->right_type : elements[word];
    const int64_t bits = type ? tlm_type_bits(type) : 16, depth = bits == 64 ? 1 : 32 / bits;
    const int64_t width = bits == 64 ? PANEL_COLUMNS / 2 : PANEL_COLUMNS;
    block->line_pitch = LINE_BYTES;
    block->panel_pitch = padded_depth(self) / depth * LINE_BYTES;
    const bool along_n = self->how == ALONG_N;
    self->run_pitch = divide_up((along_n ? block->columns : block->depth) * bits, 8);
    char *all =
        allocate(self, 1,
                 self->how >= ALONG_K ? (along_n ? block->depth : block->columns) * self->run_pitch
                                      : padded_columns(self) / width * block->panel_pitch);
    for (int64_t j = 0; j < block->columns; j++)
        for (int64_t k = 0; k < block->depth; k++) {
            self->right[j][k] = draw(self, block->right_type);
            if (self->how >= ALONG_K)
                put(type, all + (along_n ? k : j) * self->run_pitch, along_n ? j : k,
                    self->right[j][k]);
            else
                put(type, all + j / width * block->panel_pitch,
                    k / depth * width * depth + (bits == 4
                                                     ? tlmi_sorted_nibble(j % width, k % depth)
                                                     : j % width * depth + k % depth),
                    self->right[j][k]);
        }
    block->right = all;
}

static const char *make_scales(bench *self, int side, bool present, int64_t *pitch) {
    const int64_t depth = self->scales_lanes ? padded_depth(self) : self->block.depth;
    const int64_t segments = present ? divide_up(depth, self->block.scales.segment) : 0;
    const int64_t count = side ? padded_columns(self) : padded_rows(self);
    const int64_t width = side && self->how != ALONG_K ? PANEL_COLUMNS : 1;
    float *scales = (float *)allocate(self, 3 + side, count * segments * 4);
    *pitch = segments * width * 4;
    for (int64_t i = 0; i < count; i++)
        for (int64_t s = 0; s < MOST_SEGMENTS; s++) {
            self->scales[side][i][s] = present ? ldexp(1, (int)below(self, 3) - 1) : 1;
            if (s < segments)
                scales[(i / width * segments + s) * width + i % width] =
                    (float)self->scales[side][i][s];
        }
    return present ? (const char *)scales : NULL;
}

static tlm_type sum_type(const bench *self) {
    return self->kernel->word == WORD_F64                 ? TLM_F64
           : self->integer && !self->block.scales.segment ? TLM_I32
                                                          : TLM_F32;
}

static void make_sums(bench *self) {
    tlmi_panel_block *block = &self->block;
    block->sums_pitch = padded_columns(self) * tlmi_bytes(sum_type(self));
    block->sums = allocate(self, 2, padded_rows(self) * block->sums_pitch);
    for (int64_t i = 0; i < block->rows; i++)
        for (int64_t j = 0; j < block->columns; j++) {
            self->start[i][j] = block->first ? 0 : draw(self, TLM_I8);
            put(sum_type(self), block->sums + i * block->sums_pitch, j,
                block->first ? 77 : self->start[i][j]);
        }
}

static double expected(const bench *self, int64_t i, int64_t j) {
    const int64_t depth = self->block.depth,
                  each = self->block.scales.segment ? self->block.scales.segment : depth;
    double total = self->start[i][j];
    for (int64_t s = 0, k = 0; k < depth; s++) {
        double sum = 0;
        for (int64_t end = min64(depth, k + each); k < end; k++)
            sum += self->left[i][k] * self->right[j][k];
        total =
            tlmi_round(sum_type(self), total + sum * self->scales[0][i][s] * self->scales[1][j][s]);
    }
    return total;
}

static void multiply(bench *self) {
    tlmi_panel_block *block = &self->block;
    const tlmi_isa *isa = tlmi_isa_of(self->kernel);
    const tlmi_kernel_key key = {
        self->kernel->word, block->right_type, self->offset, self->how == STORED,
        self->how == ALONG_K ? self->scales_lanes : block->scales.segment != 0};
    const tlmi_gemv gemv = {block->left,       block->right,
                            block->sums,       block->left_pitch,
                            self->run_pitch,   block->sums_pitch,
                            padded_rows(self), block->columns,
                            block->depth,      .right_type = block->right_type};
    if (self->how == ALONG_K)
        isa->gemv_k_kernel(key)(&(tlmi_gemv_k_block){gemv, block->scales});
    else if (self->how == ALONG_N)
        isa->gemv_n_kernel(key)(&(tlmi_gemv_n_block){gemv});
    else
        tlmi_panel_kernel_for(self->kernel, key)(block);
}

static bool run_once(bench *self, const bool scales[2]) {
    tlmi_panel_block *block = &self->block;
    if (block->rows < 1 || block->rows > MOST_ROWS || block->columns > MOST_COLUMNS ||
        block->depth < 1 || block->depth > MOST_DEPTH)
        return false;
    make_left(self);
    make_right(self);
    make_sums(self);
    block->scales.left = make_scales(self, 0, scales[0], &block->scales.left_pitch);
    block->scales.right = make_scales(self, 1, scales[1], &block->scales.right_pitch);
    multiply(self);
    bool right = true;
    for (int64_t i = 0; i < block->rows; i++)
        for (int64_t j = 0; j < block->columns; j++)
            right &= tlmi_load(sum_type(self), block->sums + i * block->sums_pitch, j) ==
                     expected(self, i, j);
    for (int i = 0; i < COUNT_OF(self->memory); i++)
        guarded_destroy(&self->memory[i]);
    return right;
}

static bool takes(const bench *self, tlm_type type) {
    const tlmi_word_kind word = self->kernel->word;
    if (!(tlmi_formats[type].roles & ROLE_OPERAND) || (self->integer && !tlmi_is_integer(type)))
        return false;
    if (self->how == ALONG_N && type == TLM_E2M1X2)
        return false;
    if (self->how == WORDS || tlmi_is_word(type, word))
        return self->how != STORED && (self->integer || type == elements[word]);
    return self->kernel->traits & DECODES && (self->integer || tlmi_holds(elements[word], type));
}

/* Whether a plan can scale each lane sum of the type by itself. */
static bool has_mx_steps(const bench *self, tlm_type type) {
    const int64_t round = self->lanes * 32 / tlm_type_bits(type);
    return !self->integer && tlm_type_bits(type) <= 8 &&
           (tlmi_widens_in_order(type, self->kernel->word) ? round == MX_BLOCK : round >= MX_BLOCK);
}

static void draw_block(bench *self, tlm_type type, int64_t rows, bool scaled) {
    const tlmi_kernel_row *kernel = self->kernel;
    const int64_t stored_depth = type == TLM_F64 ? 1 : 32 / tlm_type_bits(type);
    const int64_t segment =
        max64(self->how == ALONG_K ? self->lanes * stored_depth : kernel->depth, 32);
    const int64_t depth = 1 + below(self, 2 * segment + 40);
    self->parts = max64(stored_depth / tlmi_word_depth(kernel->word), 1);
    self->block =
        (tlmi_panel_block){.rows = rows,
                           .columns = 1 + below(self, 2L * max64(kernel->columns, 32)),
                           .depth = self->how == STORED ? round_up(depth, stored_depth) : depth,
                           .right_type = type,
                           .first = self->how >= ALONG_K || below(self, 2),
                           .left_type = below(self, 2) ? TLM_I8 : TLM_U8,
                           .scales.segment = scaled ? segment : 0,
                           .rounding = TLM_F16};
    self->lifted = meets_e4m3(self) && rows <= 2 && below(self, 2);
    self->offset = tlmi_offsets_left(kernel, self->block.left_type, type);
}

int test_microkernel(const tlmi_instruction *instruction) {
    static bench self;
    int failures = 0, runs = 0;
    self.kernel = tlmi_kernel_for(instruction);
    self.lanes = instruction->n;
    self.integer = instruction->accumulator == TLM_I32;
    for (int m = 0; m < COUNT_OF(modes); m++)
        for (tlm_type type = TLM_F64; type <= TLM_U8; type++) {
            self.how = modes[m].how;
            if (modes[m].needs & ~self.kernel->traits || !takes(&self, type) ||
                (modes[m].scales_lanes && !has_mx_steps(&self, type)))
                continue;
            const int most_rows = self.how == WORDS ? 2 * self.kernel->rows + 3 : CPU_FEW_ROWS;
            for (int turn = 0; turn < (int)max64(2L * most_rows, 16); turn++, runs++) {
                draw_block(&self, type, 1 + turn % most_rows,
                           modes[m].scales[0] || modes[m].scales[1]);
                self.scales_lanes = modes[m].scales_lanes;
                self.block.scales.segment =
                    modes[m].scales_lanes ? MX_BLOCK : self.block.scales.segment;
                if (!run_once(&self, modes[m].scales) && failures++ < 5)
                    fprintf(stderr,
                            "%s is wrong in mode %d, with %s, at %" PRId64 "x%" PRId64 "x%" PRId64
                            "\n",
                            self.kernel->name, m, tlmi_name(type), self.block.rows,
                            self.block.columns, self.block.depth);
            }
        }
    return failures + !runs;
}
