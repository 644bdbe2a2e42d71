/* BLAS's GEMM over Tilemma, with 32-bit integers, for programs to link or preload. */
#include <ctype.h>
#include <fenv.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tilemma/tilemma.h"

enum { ROW_MAJOR = 101, COLUMN_MAJOR = 102 };
enum { NO_TRANS = 111, TRANS = 112, CONJUGATE_TRANS = 113, CONJUGATE_NO_TRANS = 114 };

/* The program's, or that of the BLAS beside it. */
extern void xerbla_(const char *routine, const int *argument, size_t length) __attribute__((weak));

typedef struct {
    const void *data;
    int leading_dimension, transposition;
} operand;

typedef struct {
    char name[8]; /* six characters */
    tlm_type operands, result;
} routine;

static const routine sgemm = {"SGEMM ", TLM_F32, TLM_F32}, dgemm = {"DGEMM ", TLM_F64, TLM_F64},
                     sbgemm = {"SBGEMM", TLM_BF16, TLM_F32};

typedef struct {
    const routine *routine;
    int order, m, n, k;
    double alpha, beta;
    operand a, b, c;
} gemm;

static bool is_transposition(int value) {
    return value >= NO_TRANS && value <= CONJUGATE_NO_TRANS;
}

static bool is_transposed(operand matrix) {
    return matrix.transposition == TRANS || matrix.transposition == CONJUGATE_TRANS;
}

/* As in OpenBLAS, an empty matrix may have a leading dimension of 0. */
static bool covers(operand matrix, int rows, int columns) {
    return matrix.leading_dimension >= (is_transposed(matrix) ? columns : rows);
}

/* Makes the call column-major. Returns the first bad argument's place in the Fortran routine's list
 * (0 for the order), or -1. As in the reference CBLAS, a row-major call's sizes are those of the
 * transposed product. */
static int settle(gemm *call) {
    if (call->order != ROW_MAJOR && call->order != COLUMN_MAJOR)
        return 0;
    if (!is_transposition(call->a.transposition))
        return 1;
    if (!is_transposition(call->b.transposition))
        return 2;
    if (call->order == ROW_MAJOR) {
        gemm given = *call;
        call->m = given.n;
        call->n = given.m;
        call->a = given.b;
        call->b = given.a;
    }
    if (call->m < 0 || call->n < 0 || call->k < 0)
        return call->m < 0 ? 3 : call->n < 0 ? 4 : 5;
    if (!covers(call->a, call->m, call->k))
        return 8;
    if (!covers(call->b, call->k, call->n))
        return 10;
    return covers(call->c, call->m, call->n) ? -1 : 13;
}

static tlm_matrix describe(tlm_type type, operand given) {
    return (tlm_matrix){.size = sizeof(tlm_matrix),
                        .type = type,
                        .row_stride = is_transposed(given) ? given.leading_dimension : 1,
                        .column_stride = is_transposed(given) ? 1 : given.leading_dimension};
}

static tlm_status run(const gemm *call) {
    const routine *types = call->routine;
    tlm_matrix a = describe(types->operands, call->a), b = describe(types->operands, call->b);
    tlm_matrix c = describe(types->result, call->c);
    tlm_problem problem = {.size = sizeof problem,
                           .m = call->m,
                           .n = call->n,
                           .k = call->k,
                           .a = &a,
                           .b = &b,
                           .c = &c,
                           .d = &c};
    tlm_arguments arguments = {.size = sizeof arguments,
                               .alpha = call->alpha,
                               .beta = call->beta,
                               .a = call->a.data,
                               .b = call->b.data,
                               .c = call->c.data,
                               .d = (void *)call->c.data};
    return tlm_matmul(NULL, "cpu", &problem, NULL, &arguments);
}

/* BLAS cannot report a failure, and going on would leave wrong numbers. */
static _Noreturn void give_up(const gemm *call, const char *cause) {
    fprintf(stderr, "%s (Tilemma): %s\n", call->routine->name, cause);
    abort();
}

static size_t bytes_of(tlm_type type) {
    return (size_t)tlm_type_bits(type) / 8;
}

/* Copies `count` stored lines of `length` elements, and nothing between them. */
static void copy_lines(operand to, operand from, size_t element, int length, int count) {
    for (size_t line = 0; line < (size_t)count; line++)
        memcpy((char *)to.data + line * (size_t)to.leading_dimension * element,
               (const char *)from.data + line * (size_t)from.leading_dimension * element,
               (size_t)length * element);
}

/* A dense and aligned copy, for the caller to free. A null pointer stays one. */
static operand copy_of(const gemm *call, operand from, tlm_type type, int rows, int columns) {
    const int length = is_transposed(from) ? columns : rows;
    const int count = is_transposed(from) ? rows : columns;
    operand copy = {NULL, length, from.transposition};
    if (!from.data || !length || !count)
        return copy;
    if (!(copy.data = calloc((size_t)count, (size_t)length * bytes_of(type))))
        give_up(call, "out of memory for a copy of a misaligned or overlapping matrix");
    copy_lines(copy, from, bytes_of(type), length, count);
    return copy;
}

static bool is_aligned(operand matrix, tlm_type type) {
    return (uintptr_t)matrix.data % bytes_of(type) == 0;
}

/* The library refuses a matrix that is misaligned, and a C that overlaps A or B. An operand is
 * copied only if it is at fault, since it may be a model's largest weight. */
static tlm_status run_on_copies(const gemm *call) {
    const routine *types = call->routine;
    const int k = call->alpha == 0 ? 0 : call->k;
    gemm copy = *call;
    if (!is_aligned(call->a, types->operands))
        copy.a = copy_of(call, call->a, types->operands, call->m, k);
    if (!is_aligned(call->b, types->operands))
        copy.b = copy_of(call, call->b, types->operands, k, call->n);
    tlm_status status = run(&copy);
    if (status == TLM_INVALID) {
        copy.c = copy_of(call, call->c, types->result, call->m, call->n);
        if ((status = run(&copy)) == TLM_OK)
            copy_lines(call->c, copy.c, bytes_of(types->result), call->m, call->n);
        free((void *)copy.c.data);
    }
    if (copy.a.data != call->a.data)
        free((void *)copy.a.data);
    if (copy.b.data != call->b.data)
        free((void *)copy.b.data);
    return status;
}

/* The floating-point exceptions that C bears out. */
static int exceptions_seen(const gemm *call) {
    const size_t element = bytes_of(call->routine->result);
    int seen = 0;
    for (size_t j = 0; j < (size_t)call->n; j++)
        for (size_t i = 0; i < (size_t)call->m; i++) {
            union {
                float narrow;
                double wide;
            } value;
            memcpy(&value,
                   (const char *)call->c.data +
                       (j * (size_t)call->c.leading_dimension + i) * element,
                   element);
            const int kind =
                element == sizeof(float) ? fpclassify(value.narrow) : fpclassify(value.wide);
            seen |= kind == FP_NAN        ? FE_INVALID | FE_OVERFLOW
                    : kind == FP_INFINITE ? FE_OVERFLOW
                                          : 0;
        }
    return seen;
}

/* After the first, the arguments are CBLAS's. */
static void multiply(const routine *self, int order, int transa, int transb, int m, int n, int k,
                     double alpha, const void *a, int lda, const void *b, int ldb, double beta,
                     void *c, int ldc) {
    enum { REPORTED = FE_INVALID | FE_OVERFLOW | FE_DIVBYZERO }; /* by NumPy, for one */
    gemm call = {
        self, order, m, n, k, alpha, beta, {a, lda, transa}, {b, ldb, transb}, {c, ldc, NO_TRANS}};
    int bad = settle(&call);
    if (bad >= 0 && xerbla_)
        xerbla_(self->name, &bad, 6);
    else if (bad >= 0)
        fprintf(stderr, "%s: argument %d has an illegal value\n", self->name, bad);
    if (bad >= 0 || ((alpha == 0 || k == 0) && beta == 1))
        return;
    const int before = fetestexcept(REPORTED);
    tlm_status status = run(&call);
    if (status == TLM_INVALID)
        status = run_on_copies(&call);
    if (status != TLM_OK)
        give_up(&call, tlm_error_message());
    /* A kernel's spare lanes multiply zeros by the operands, infinities too. */
    const int raised = fetestexcept(REPORTED) & ~before;
    if (raised)
        feclearexcept(raised & ~exceptions_seen(&call));
}

static int from_letter(const char *letter) {
    switch (toupper((unsigned char)*letter)) {
    case 'N': return NO_TRANS;
    case 'T': return TRANS;
    case 'C': return CONJUGATE_TRANS;
    case 'R': return CONJUGATE_NO_TRANS;
    default: return 0;
    }
}

TLM_API void sgemm_(const char *transa, const char *transb, const int *m, const int *n,
                    const int *k, const float *alpha, const float *a, const int *lda,
                    const float *b, const int *ldb, const float *beta, float *c, const int *ldc) {
    multiply(&sgemm, COLUMN_MAJOR, from_letter(transa), from_letter(transb), *m, *n, *k, *alpha, a,
             *lda, b, *ldb, *beta, c, *ldc);
}

TLM_API void dgemm_(const char *transa, const char *transb, const int *m, const int *n,
                    const int *k, const double *alpha, const double *a, const int *lda,
                    const double *b, const int *ldb, const double *beta, double *c,
                    const int *ldc) {
    multiply(&dgemm, COLUMN_MAJOR, from_letter(transa), from_letter(transb), *m, *n, *k, *alpha, a,
             *lda, b, *ldb, *beta, c, *ldc);
}

TLM_API void cblas_sgemm(int order, int transa, int transb, int m, int n, int k, float alpha,
                         const float *a, int lda, const float *b, int ldb, float beta, float *c,
                         int ldc) {
    multiply(&sgemm, order, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

TLM_API void cblas_dgemm(int order, int transa, int transb, int m, int n, int k, double alpha,
                         const double *a, int lda, const double *b, int ldb, double beta, double *c,
                         int ldc) {
    multiply(&dgemm, order, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

/* OpenBLAS's extension: A and B are bf16. */
TLM_API void cblas_sbgemm(int order, int transa, int transb, int m, int n, int k, float alpha,
                          const uint16_t *a, int lda, const uint16_t *b, int ldb, float beta,
                          float *c, int ldc) {
    multiply(&sbgemm, order, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}
