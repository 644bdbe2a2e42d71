/* BLAS's GEMM over Tilemma, with 32-bit integers, for programs to link or preload. */
#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "tilemma/tilemma.h"

enum { ROW_MAJOR = 101, COLUMN_MAJOR = 102, NO_TRANS = 111, TRANS = 112, CONJUGATE_TRANS = 113 };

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
    int order, m, n, k;
    operand a, b;
    int ldc;
} gemm;

static bool is_transposition(int value) {
    return value >= NO_TRANS && value <= CONJUGATE_TRANS;
}

static bool covers(int leading_dimension, int length) {
    return leading_dimension >= 1 && leading_dimension >= length;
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
    if (!covers(call->a.leading_dimension, call->a.transposition == NO_TRANS ? call->m : call->k))
        return 8;
    if (!covers(call->b.leading_dimension, call->b.transposition == NO_TRANS ? call->k : call->n))
        return 10;
    return covers(call->ldc, call->m) ? -1 : 13;
}

static tlm_matrix describe(tlm_type type, operand given) {
    bool plain = given.transposition == NO_TRANS;
    return (tlm_matrix){.size = sizeof(tlm_matrix),
                        .type = type,
                        .row_stride = plain ? 1 : given.leading_dimension,
                        .column_stride = plain ? given.leading_dimension : 1};
}

/* After the first, the arguments are CBLAS's. */
static void multiply(const routine *self, int order, int transa, int transb, int m, int n, int k,
                     double alpha, const void *given_a, int lda, const void *given_b, int ldb,
                     double beta, void *given_c, int ldc) {
    gemm call = {order, m, n, k, {given_a, lda, transa}, {given_b, ldb, transb}, ldc};
    int bad = settle(&call);
    if (bad >= 0 && xerbla_)
        xerbla_(self->name, &bad, 6);
    else if (bad >= 0)
        fprintf(stderr, "%s: argument %d has an illegal value\n", self->name, bad);
    if (bad >= 0 || ((alpha == 0 || k == 0) && beta == 1))
        return;
    tlm_matrix a = describe(self->operands, call.a), b = describe(self->operands, call.b);
    tlm_matrix c = describe(self->result, (operand){given_c, ldc, NO_TRANS});
    tlm_problem problem = {.size = sizeof problem,
                           .m = call.m,
                           .n = call.n,
                           .k = call.k,
                           .a = &a,
                           .b = &b,
                           .c = &c,
                           .d = &c};
    tlm_arguments arguments = {.size = sizeof arguments,
                               .alpha = alpha,
                               .beta = beta,
                               .a = call.a.data,
                               .b = call.b.data,
                               .c = given_c,
                               .d = given_c};
    /* BLAS cannot report a failure, and going on would leave wrong numbers. */
    if (tlm_matmul(NULL, "cpu", &problem, NULL, &arguments) != TLM_OK) {
        fprintf(stderr, "%s (Tilemma): %s\n", self->name, tlm_error_message());
        abort();
    }
}

static int from_letter(const char *letter) {
    switch (toupper((unsigned char)*letter)) {
    case 'N': return NO_TRANS;
    case 'T': return TRANS;
    case 'C': return CONJUGATE_TRANS;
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
