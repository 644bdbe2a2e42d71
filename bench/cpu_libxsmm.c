/* libxsmm, for packed weights on one thread. It is column-major, so it computes D's transpose, and
 * the weights are its A: K x N, with pairs of K side by side in bf16. */
#include <libxsmm.h>
#include <stdlib.h>
#include <string.h>

#include "cpu_peers.h"

static void *create(const workload *work, int threads, const char **kernel) {
    const bench_case *of = &work->of;
    if (!of->packed || threads > 1 || of->a_by_columns || of->a != of->b || of->a != of->d ||
        (of->a == TLM_BF16 && of->k % 2) || (of->a != TLM_F32 && of->a != TLM_BF16) ||
        of->m > 256 || of->n > 256 || of->k > 256)
        return NULL;
    libxsmm_datatype type = of->a == TLM_F32 ? LIBXSMM_DATATYPE_F32 : LIBXSMM_DATATYPE_BF16;
    int m = (int)of->m, n = (int)of->n, k = (int)of->k;
    libxsmm_gemmfunction function = libxsmm_dispatch_gemm(
        libxsmm_create_gemm_shape(n, m, k, n, k, n, type, type, type, LIBXSMM_DATATYPE_F32),
        LIBXSMM_GEMM_FLAG_BETA_0 | (of->a == TLM_BF16 ? LIBXSMM_GEMM_FLAG_VNNI_A : 0),
        LIBXSMM_GEMM_PREFETCH_NONE);
    *kernel = libxsmm_get_target_arch();
    return function && of->batches == 1
               ? memcpy(allocate(sizeof function), (void *)&function, sizeof function)
               : NULL;
}

static void *pack(void *state, const workload *work) {
    (void)state;
    const tlm_matrix *b = &work->matrices[1];
    const int64_t size = tlm_type_bits(b->type) / 8, group = 4 / size;
    char *packed = allocate(work->bytes[1]);
    for (int64_t k = 0; k < work->of.k; k++)
        for (int64_t j = 0; j < work->of.n; j++)
            memcpy(packed + ((k / group * work->of.n + j) * group + k % group) * size,
                   (char *)work->data[1] + (k * b->row_stride + j * b->column_stride) * size,
                   (size_t)size);
    return packed;
}

static void run(void *state, const workload *work, void *const *weights, long count) {
    libxsmm_gemmfunction function = *(libxsmm_gemmfunction *)state;
    libxsmm_gemm_param pointers = {.b.primary = work->data[0], .c.primary = work->data[2]};
    for (long call = 0; call < count; call++) {
        pointers.a.primary = weights[call];
        function(&pointers);
    }
}

const contender libxsmm = {"libxsmm", create, pack, free, run, free};
