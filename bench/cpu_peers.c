#include "cpu_peers.h"

#include <cblas.h>
#include <dlfcn.h>
#include <dnnl.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    dnnl_engine_t engine;
    dnnl_stream_t stream;
    dnnl_primitive_desc_t description;
    dnnl_primitive_t primitive;
    dnnl_exec_arg_t arguments[3];
    dnnl_memory_t plain; /* B, if the primitive takes it packed */
} onednn_state;

static dnnl_data_type_t onednn_type(tlm_type type) {
    switch (type) {
    case TLM_F32: return dnnl_f32;
    case TLM_F16: return dnnl_f16;
    case TLM_BF16: return dnnl_bf16;
    case TLM_I8: return dnnl_s8;
    case TLM_U8: return dnnl_u8;
    case TLM_I32: return dnnl_s32;
    default: return dnnl_data_type_undef;
    }
}

static void onednn_destroy(void *state) {
    onednn_state *self = state;
    for (int i = 0; i < 3; i++)
        dnnl_memory_destroy(self->arguments[i].memory);
    dnnl_memory_destroy(self->plain);
    dnnl_primitive_destroy(self->primitive);
    dnnl_primitive_desc_destroy(self->description);
    dnnl_stream_destroy(self->stream);
    dnnl_engine_destroy(self->engine);
    free(self);
}

static const_dnnl_memory_desc_t packed_layout(const onednn_state *self) {
    return dnnl_primitive_desc_query_md(self->description, dnnl_query_weights_md, 0);
}

static void *onednn_create(const workload *work, int threads, const char **kernel) {
    static const int roles[] = {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST};
    const bench_case *of = &work->of;
    const int64_t shapes[][2] = {{of->m, of->k}, {of->k, of->n}, {of->m, of->n}};
    void (*set_threads)(int);
    *(void **)&set_threads = dlsym(RTLD_DEFAULT, "omp_set_num_threads");
    set_threads(threads);
    onednn_state *self = memset(allocate(sizeof *self), 0, sizeof *self);
    dnnl_memory_desc_t layouts[4] = {0};
    bool failed = of->batches > 1 || work->data[3] ||
                  dnnl_engine_create(&self->engine, dnnl_cpu, 0) ||
                  dnnl_stream_create(&self->stream, self->engine, dnnl_stream_default_flags);
    for (int i = 0; i < 3 && !failed; i++) {
        const tlm_matrix *matrix = &work->matrices[i];
        self->arguments[i].arg = roles[i];
        failed =
            !onednn_type(matrix->type) ||
            dnnl_memory_desc_create_with_strides(
                &layouts[i], 2, (dnnl_dims_t){shapes[i][0], shapes[i][1]},
                onednn_type(matrix->type),
                (dnnl_dims_t){matrix->row_stride, matrix->column_stride}) ||
            dnnl_memory_create(&self->arguments[i].memory, layouts[i], self->engine, work->data[i]);
    }
    failed =
        failed ||
        dnnl_memory_desc_create_with_tag(&layouts[3], 2, (dnnl_dims_t){of->k, of->n},
                                         onednn_type(of->b), dnnl_format_tag_any) ||
        dnnl_matmul_primitive_desc_create(&self->description, self->engine, layouts[0],
                                          layouts[of->packed ? 3 : 1], NULL, layouts[2], NULL) ||
        dnnl_primitive_desc_query(self->description, dnnl_query_impl_info_str, 0, (void *)kernel) ||
        !strncmp(*kernel, "ref", 3) || dnnl_primitive_create(&self->primitive, self->description);
    if (!failed && of->packed) {
        self->plain = self->arguments[1].memory;
        failed = dnnl_memory_create(&self->arguments[1].memory, packed_layout(self), self->engine,
                                    DNNL_MEMORY_NONE);
    }
    for (int i = 0; i < 4; i++)
        dnnl_memory_desc_destroy(layouts[i]);
    if (!failed)
        return self;
    onednn_destroy(self);
    return NULL;
}

static void *onednn_pack(void *state, const workload *work) {
    (void)work;
    onednn_state *self = state;
    void *packed = allocate(dnnl_memory_desc_get_size(packed_layout(self)));
    const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, self->plain},
                                         {DNNL_ARG_TO, self->arguments[1].memory}};
    const_dnnl_memory_desc_t plain;
    dnnl_primitive_desc_t description;
    dnnl_primitive_t reorder;
    if (dnnl_memory_set_data_handle(self->arguments[1].memory, packed) ||
        dnnl_memory_get_memory_desc(self->plain, &plain) ||
        dnnl_reorder_primitive_desc_create(&description, plain, self->engine, packed_layout(self),
                                           self->engine, NULL) ||
        dnnl_primitive_create(&reorder, description) ||
        dnnl_primitive_execute(reorder, self->stream, 2, arguments) ||
        dnnl_stream_wait(self->stream))
        abort();
    dnnl_primitive_destroy(reorder);
    dnnl_primitive_desc_destroy(description);
    return packed;
}

static void onednn_run(void *state, const workload *work, void *const *weights, long count) {
    (void)work;
    onednn_state *self = state;
    for (long call = 0; call < count; call++) {
        dnnl_memory_set_data_handle(self->arguments[1].memory, weights[call]);
        dnnl_primitive_execute(self->primitive, self->stream, 3, self->arguments);
        dnnl_stream_wait(self->stream);
    }
}

const contender onednn = {"oneDNN", onednn_create, onednn_pack, free, onednn_run, onednn_destroy};

static void *openblas_create(const workload *work, int threads, const char **kernel) {
    const bench_case *of = &work->of;
    bool served = of->a == of->d && (of->a == TLM_F32 || of->a == TLM_F64);
    openblas_set_num_threads(threads);
    *kernel = openblas_get_corename();
    return served && of->a == of->b && of->batches == 1 ? allocate(1) : NULL;
}

static void openblas_run(void *state, const workload *work, void *const *weights, long count) {
    (void)state;
    int m = (int)work->of.m, n = (int)work->of.n, k = (int)work->of.k,
        pitch = work->of.b_by_rows ? n : k;
    enum CBLAS_TRANSPOSE turn = work->of.b_by_rows ? CblasNoTrans : CblasTrans;
    enum CBLAS_TRANSPOSE turn_a = work->of.a_by_columns ? CblasTrans : CblasNoTrans;
    const int a_pitch = work->of.a_by_columns ? m : k;
    void *a = work->data[0], *d = work->data[2];
    for (long call = 0; call < count; call++)
        if (work->of.a == TLM_F64)
            cblas_dgemm(CblasRowMajor, turn_a, turn, m, n, k, 1, a, a_pitch, weights[call], pitch,
                        0, d, n);
        else
            cblas_sgemm(CblasRowMajor, turn_a, turn, m, n, k, 1, a, a_pitch, weights[call], pitch,
                        0, d, n);
}

const contender openblas = {"OpenBLAS", openblas_create, NULL, NULL, openblas_run, free};
