/* Tilemma: describe, plan and run
 *
 *     D = activation(alpha * (scale_a . A) (scale_b . B) + beta * C + bias)
 *
 * where A is M x K and B is K x N. Include <tilemma/tilemma.h>. */
#ifndef TILEMMA_MATMUL_H
#define TILEMMA_MATMUL_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The problem ---- */

/* Scale (i, j) multiplies the block of its operand that starts at row i * block_rows and column
 * j * block_columns. A block size of 0 spans the operand, and a last block may be short. */
typedef struct tlm_scale {
    size_t size;
    tlm_type type; /* f32, f16, bf16, e8m0 or e4m3; or f64, where it is applied in f64 */
    int32_t reserved;
    int64_t block_rows, block_columns;
    int64_t row_stride, column_stride;
    const int64_t *batch_strides;
} tlm_scale;

/* The blocks that counts[0] x counts[1] scales imply for an operand of extents[0] x extents[1]
 * values, whose K is `k_axis`: 1 for A, 0 for B. A block is never guessed. This fails if an even
 * division and a power of two give different blocks, or if the scales may be a vector of row or
 * column scales laid the wrong way. Two conventions settle such a tie: e8m0 scales cover 32 values
 * of K, and scales `in_state_dict` cover 128x128 if that fits both axes. */
TLM_API tlm_status tlm_infer_blocks(tlm_type type, const int64_t extents[2],
                                    const int64_t counts[2], int32_t k_axis, int32_t in_state_dict,
                                    int64_t blocks[2]);

/* The same along K alone, which cannot show that a vector is laid the wrong way. */
TLM_API tlm_status tlm_scale_block(tlm_type type, int64_t extent, int64_t count, int64_t *block);

/* Weights held as codes, which decode to f32 values with one rounding:
 *
 *     value = scale * (table[code] - zero) + minimum
 *
 * A group of values shares its scale, zero and minimum. Each column of B is one record of bytes,
 * which docs/weights.md lays out. tlm_import_weights makes both this and the records. */
typedef struct tlm_encoding {
    size_t size;
    int32_t code_bits;    /* 4, 5, 6 or 8 */
    int32_t group;        /* adjacent values; a record's last group may be short */
    int32_t outer_groups; /* groups that share an outer scale, if there is one */
    int32_t zero_point;   /* of every group, unless `has_zeros` */
    int32_t has_zeros;    /* a byte for each group, which must be below 2^code_bits */
    int32_t has_table;    /* otherwise a code stands for its own unsigned value */
    int32_t has_index;    /* after the records, an int32 for each place in one names its group */
    int32_t transposed;   /* the records are B's rows instead, as in an input's gradient */
    tlm_type scale;       /* f32, f16, bf16, e4m3, e8m0, i8 or u8 */
    tlm_type minimum;     /* likewise, or none */
    /* None, or f32, f16 or bf16: an outer scale multiplies the scales in f32, and another the
     * minima. */
    tlm_type outer;
    int32_t reserved;
    /* Promises about the values, as sets with the bit 1 << type for f16 and for bf16. A type is in
     * `exact_in` if it holds every value, and in `rounds_to` if every value that it does not hold
     * lies in its normal range. Without a promise, products read the values as f32. */
    uint64_t exact_in, rounds_to;
    float table[16]; /* for codes of 4 bits, which then have no zero point */
} tlm_encoding;

/* Strides are in elements, and may be zero or negative. */
typedef struct tlm_matrix {
    size_t size;
    tlm_type type;
    /* Bytes that the pointer is promised to be a multiple of; 0 promises an element's. GPU plans
     * want 16, and copy an operand that has less. tlm_matmul looks at the pointer instead. */
    int32_t alignment;
    int64_t row_stride, column_stride;
    const int64_t *batch_strides; /* batch_rank of them; null is all 0, which broadcasts */
    const tlm_scale *scale;       /* A and B only; may be null */
    int32_t packed;               /* 0, but in what tlm_packed_matrix gives */
    int32_t reserved;
    /* B only; may be null. The type is then f32, the row and column strides are 0, batch strides
     * count 4 bytes, and a scale must span K. */
    const tlm_encoding *encoding;
} tlm_matrix;

typedef enum tlm_activation {
    TLM_ACTIVATION_NONE = 0,
    TLM_RELU = 1, /* keeps NaN */
    TLM_GELU = 2, /* by erf */
    TLM_SILU = 3,
    TLM_GELU_TANH = 4, /* gelu's approximation by tanh */
    TLM_RELU2 = 5,     /* the square of relu */
    /* For a gate alone, as gpt-oss has it: g sigmoid(1.702 g) (u + 1), where g is held to at most
     * 7, and u to between -7 and 7. */
    TLM_SWIGLU_CLAMPED = 6
} tlm_activation;

/* "none", "relu", "relu2", "gelu", "gelu_tanh", "silu" or "swiglu_clamped", in any letter case. */
TLM_API tlm_status tlm_activation_parse(const char *text, tlm_activation *activation);

/* The problem's one batch axis can count groups, whose ends are the run's `offsets`. Group e runs
 * from offsets[e - 1], or 0, to offsets[e], and may be empty. Offsets that fall or pass the end are
 * refused on a CPU, and clamped on a GPU. The arrays that they cut have no batch stride. */
typedef enum tlm_grouping {
    TLM_UNGROUPED = 0,
    /* They cut the rows of A, its scales, C and D. A group meets its own B, scales and bias. Rows
     * of D past the last group become zeros. */
    TLM_GROUPS_OF_ROWS = 1,
    /* They cut K, in A and B, and each group has a D of its own. Scales must span K. */
    TLM_GROUPS_OF_K = 2
} tlm_grouping;

typedef struct tlm_problem {
    size_t size;
    int64_t m, n, k;
    const tlm_matrix *a, *b, *d;
    const tlm_matrix *c;    /* of D's type; null if beta is always 0 */
    const tlm_matrix *bias; /* 1 x N; may be null */
    const int64_t *batch_shape;
    int32_t batch_rank;
    tlm_activation activation;
    tlm_grouping grouping;
    int32_t offset_bytes; /* of each offset, a signed integer: 4 or 8 */
    /* A gate, if `up` is not null: D = activation(A B + bias) * (A up + up_bias), where alpha and
     * the scales multiply both products. There is then no C. `up` has B's type, strides, encoding
     * and layout of scales. `up_bias` is 1 x N, and may be null. */
    const tlm_matrix *up, *up_bias;
} tlm_problem;

/* The type of D that front ends choose when none is named: the operands' if they share one of 16
 * bits or more, i32 for two integers, f64 if either is, and otherwise f32. With a scale or an
 * alpha, they choose f32 in place of i32. */
TLM_API tlm_type tlm_result_type(tlm_type a, tlm_type b);

typedef struct tlm_packed tlm_packed; /* see pack.h */

/* What may change from run to run. Pointers address element (0, 0) of the first batch, in the
 * memory of the device that runs. C may be D itself; nothing else may overlap D. */
typedef struct tlm_arguments {
    size_t size;
    double alpha; /* 0 never reads A, B or their scales: set it to 1 for a plain product */
    double beta;  /* 0 never reads C */
    const void *a, *b, *c;
    void *d;
    const void *bias, *scale_a, *scale_b;
    void *stream;    /* a cudaStream_t or hipStream_t; null is the default stream */
    void *workspace; /* see tlm_kernel_workspace; any alignment */
    size_t workspace_size;
    const tlm_packed *packed_b; /* in place of b, and of scale_b if it was packed with them */
    /* Lets tlm_matmul take a GPU's workspace from the caller's allocator. It is called at most
     * once, on the calling thread, and returns null on failure. The memory is used on `stream`
     * alone, so the caller may release it in that stream's order once tlm_matmul has returned. */
    void *(*allocate_workspace)(void *user, size_t bytes);
    void *user; /* passed to the functions before and after it */
    /* Lets the caller follow and stop long work on the CPU, in any call that takes arguments. After
     * the first 0.1 s it is called about that often, on the calling thread alone, with the share of
     * the current stage that is done. If it returns nonzero, the call soon returns TLM_STOPPED,
     * with its results partly written. It may call tlm_matmul, and must not unwind. Under a
     * context's own parallel_for, it is called only while the calling thread runs a task. */
    int32_t (*poll)(void *user, double done);
    const void *offsets; /* one for each group, adjacent */
    const void *up, *scale_up, *up_bias;
    const tlm_packed *packed_up; /* as packed_b is for B */
} tlm_arguments;

/* ---- Contexts. Wherever one is taken, null means the process's default. ---- */

/* Owns threads, scratch memory, loaded kernels and a cache of plans. Survives fork on the CPU. */
typedef struct tlm_context tlm_context;

typedef void tlm_task(void *job, int32_t index);

typedef struct tlm_context_options {
    size_t size;
    /* 0 is the default: TILEMMA_NUM_THREADS, else OMP_NUM_THREADS, else the CPUs that the process
     * may use, held to its cgroup's quota. */
    int32_t threads;
    int32_t reserved;
    /* Replaces the context's threads. Must call task(job, i) once for each i below count, in any
     * order and on any threads, and return when all have. Tasks never wait for each other, and
     * `threads` still limits `count`. Callers that share the context may be in it at once. */
    void (*parallel_for)(void *user, int32_t count, tlm_task *task, void *job);
    /* Told the share of a stage that is done, while simulating, checking and diagnosing; by any
     * thread, but one at a time for each call. Neither function may unwind. */
    void (*progress)(void *user, double done);
    void *user; /* kept, like the two functions, until the context is destroyed */
} tlm_context_options;

/* Null options are the defaults. Destroy a context's kernels and packed operands before it. */
TLM_API tlm_status tlm_context_create(const tlm_context_options *options, tlm_context **context);
TLM_API void tlm_context_destroy(tlm_context *context);

/* Applies to later calls and later prepared kernels. 0 is the default, as in the options. */
TLM_API tlm_status tlm_context_set_threads(tlm_context *context, int32_t threads);

/* ---- Devices: "cpu", "cpu:TARGET" for a lesser instruction set, "cuda[:N]" and "hip[:N]" ---- */

typedef struct tlm_device_info {
    size_t size;
    char name[32];
    char target[48]; /* what to plan for */
    char description[128];
    int32_t native_f16; /* has f16 arithmetic, and not conversions alone */
    int32_t processors; /* the context's threads, or multiprocessors */
} tlm_device_info;

TLM_API tlm_status tlm_device_query(tlm_context *context, const char *device,
                                    tlm_device_info *info);

/* Device 0 is the CPU, and GPUs follow. Past the last, returns TLM_UNAVAILABLE. */
TLM_API tlm_status tlm_device_at(tlm_context *context, int32_t index, tlm_device_info *info);

/* Device memory, for programs that have no other way to it. A copy goes in either direction, and
 * like tlm_device_wait it returns when the stream's earlier work is done. */
TLM_API tlm_status tlm_device_allocate(tlm_context *context, const char *device, size_t bytes,
                                       void **memory);
TLM_API tlm_status tlm_device_release(tlm_context *context, const char *device, void *memory);
TLM_API tlm_status tlm_device_copy(tlm_context *context, const char *device, void *stream,
                                   void *destination, const void *source, size_t bytes);
TLM_API tlm_status tlm_device_wait(tlm_context *context, const char *device, void *stream);

/* ---- One call ---- */

/* Plans (or recalls), prepares and runs. On a GPU it returns once the work is on the stream. It
 * finds its own workspace unless the arguments bring one. */
TLM_API tlm_status tlm_matmul(tlm_context *context, const char *device, const tlm_problem *problem,
                              const tlm_policy *policy, const tlm_arguments *arguments);

/* ---- Plans: immutable, and made without a device ---- */

typedef struct tlm_plan tlm_plan;

TLM_API tlm_status tlm_plan_create(const tlm_problem *problem, const tlm_policy *policy,
                                   const char *target, tlm_plan **plan);
TLM_API void tlm_plan_destroy(tlm_plan *plan);

/* Made by the library. Each list ends with a null. The sentences are for people, and may change. */
typedef struct tlm_explanation {
    size_t size;
    const char *target;
    const char *instruction;
    const char *kernel;
    tlm_type accumulator;
    int32_t matrix_unit;          /* the instruction is a matrix unit's */
    const char *const *roundings; /* each conversion and rounding, in order */
    const char *const *refusals;  /* faster instructions that were passed over, and why */
    const char *const *ignored;   /* policy fields that are set and have no effect here */
    const char *const *schedule;  /* tiles and copies, which never change a bit */
} tlm_explanation;

/* Release the result with tlm_free. */
TLM_API tlm_status tlm_explain(const tlm_plan *plan, tlm_explanation **explanation);

/* A GPU plan's source, which needs no header and says how to launch it. Release with tlm_free. */
TLM_API tlm_status tlm_emit(const tlm_plan *plan, char **source);

/* How to launch that source, as the JSON that docs/gpus.md describes. Release with tlm_free. */
TLM_API tlm_status tlm_emit_launch(const tlm_plan *plan, char **json);

/* Both of those, for entries called NAME_matmul and so on. All else in the source is in the
 * namespace NAME_kernels, so sources with different names can share a program, or a file. The name
 * is an identifier of at most 64 characters, or null for none. One of the results may be null. */
TLM_API tlm_status tlm_emit_named(const tlm_plan *plan, const char *name, char **source,
                                  char **json);

/* Stores in D, in host memory, the bits that the plan's target gives. */
TLM_API tlm_status tlm_simulate(tlm_context *context, const tlm_plan *plan,
                                const tlm_arguments *arguments);

/* The f64 result, and how far from it the plan may land: two arrays of batches x M x N values in
 * host memory. Does not use D. The bound is infinite where a partial result may overflow. */
TLM_API tlm_status tlm_reference(tlm_context *context, const tlm_plan *plan,
                                 const tlm_arguments *arguments, double *reference, double *bound);

typedef struct tlm_check_report {
    size_t size;
    int64_t checked, wrong; /* elements */
    double largest_error;
    /* The worst element: a wrong one if there is any, and the one with the largest error for its
     * bound. Its index counts through batches x M x N, and is -1 if nothing was checked. */
    int64_t worst_index;
    double worst_value, worst_reference, worst_bound;
} tlm_check_report;

/* Judges D, in host memory, element by element. C must hold its values from before the run.
 * `at_least` of 0 checks everything; otherwise tiles spread over D, of that many elements in all.
 * Wrong elements are reported, and are no failure of this call. */
TLM_API tlm_status tlm_check(tlm_context *context, const tlm_plan *plan,
                             const tlm_arguments *arguments, int64_t at_least,
                             tlm_check_report *report);

/* ---- Kernels: a plan made ready on a device ---- */

typedef struct tlm_kernel tlm_kernel;

/* Compiles, loads and starts threads. The kernel outlives the plan, but not the context. */
TLM_API tlm_status tlm_prepare(tlm_context *context, const char *device, const tlm_plan *plan,
                               tlm_kernel **kernel);
TLM_API void tlm_kernel_destroy(tlm_kernel *kernel);

/* Bytes of workspace that a run uses. On a GPU the caller must bring them. On the CPU a run that
 * brings none borrows the context's, and waits for it if other runs hold it. */
TLM_API size_t tlm_kernel_workspace(const tlm_kernel *kernel);

/* Never compiles or allocates. On a GPU it only launches, so a graph can capture it. */
TLM_API tlm_status tlm_run(const tlm_kernel *kernel, const tlm_arguments *arguments);

#ifdef __cplusplus
}
#endif
#endif
