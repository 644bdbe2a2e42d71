/* What an importer finds, and how that becomes a tlm_weights. */
#ifndef TLMI_WEIGHTS_LAYER_H
#define TLMI_WEIGHTS_LAYER_H

#include "base/workers.h"
#include "weights/checkpoint.h"
#include "weights/records.h"

typedef struct tlmi_layer tlmi_layer;

/* A layer is plain if its codes are elements of one of Tilemma's types, with scales that multiply.
 * Its `codes` are then N rows, and its `scales` cover blocks of those. Otherwise it is encoded, and
 * `read` gives a column at a time. */
struct tlmi_layer {
    int64_t k, n;
    int64_t block[2]; /* the outputs and inputs that share a scale */
    tlmi_tensor codes, scales;

    tlm_type plain;
    bool is_offset; /* its bytes are 128 too large */

    tlm_encoding encoding;
    void (*read)(const tlmi_layer *layer, int64_t expert, int64_t column, const tlmi_column *to);
    /* If the checkpoint has zero points. Records hold them only if they differ. */
    int (*zero_at)(const tlmi_layer *layer, int64_t expert, int64_t column, int64_t group);
    tlmi_tensor zeros, index, global;
    bool global_divides;

    /* For `read` alone. */
    int variant;
    tlmi_tensor nested_table, nested_scales;
    int64_t nested_block;
    float nested_offset;
};

typedef tlm_status tlmi_importer(tlmi_checkpoint *checkpoint, tlmi_layer *layer);

tlmi_importer tlmi_import_gptq, tlmi_import_awq, tlmi_import_compressed_tensors,
    tlmi_import_modelopt, tlmi_import_mxfp4, tlmi_import_fp8, tlmi_import_nf4, tlmi_import_gguf;

tlm_status tlmi_make_weights(const tlmi_layer *layer, int64_t experts, const tlmi_workers *workers,
                             tlm_weights **weights);

/* ---- What several importers share ---- */

/* Sets the block. A size of 0 or -1 spans its axis. */
void tlmi_set_block(tlmi_layer *layer, int64_t outputs, int64_t inputs);

/* Takes scales that are outputs x inputs, in the layer's blocks. Bytes hold the type `of_bytes`. */
tlm_status tlmi_take_scales(tlmi_checkpoint *checkpoint, const char *name, uint32_t types,
                            tlm_type of_bytes, tlmi_layer *layer);

/* Copies a column's share of such scales. */
void tlmi_copy_scales(const tlmi_layer *layer, int64_t expert, int64_t column, uint8_t *to);

/* Takes the tensor that names each input's group, unless the groups are in order. */
tlm_status tlmi_take_index(tlmi_checkpoint *checkpoint, const char *name, tlmi_layer *layer);

/* Takes N rows of elements of a type of 8 bits or fewer, as a plain layer's. */
tlm_status tlmi_take_elements(tlmi_checkpoint *checkpoint, const char *name, uint32_t types,
                              tlmi_layer *layer);

/* Takes e2m1 codes, and weight_scale and the global scale for them. */
tlm_status tlmi_take_nvfp4(tlmi_checkpoint *checkpoint, const char *codes, const char *global,
                           tlmi_layer *layer);

/* Unpacks `count` codes from a stream of bits, whose words lie `stride` apart from `first` on. */
void tlmi_unpack_bits(const tlmi_tensor *words, int64_t expert, int64_t first, int64_t stride,
                      int bits, int64_t count, uint8_t *codes);

#endif
