/* One layer of a checkpoint, as an importer reads it: its settings and its tensors. */
#ifndef TLMI_WEIGHTS_CHECKPOINT_H
#define TLMI_WEIGHTS_CHECKPOINT_H

#include "format/format.h"
#include "tilemma/weights.h"

enum { MOST_TENSORS = 16, ANY_RANK = -1, BYTE_TYPES = TYPE_BIT(TLM_U8) | TYPE_BIT(TLM_E2M1X2) };

typedef struct {
    const char *format;
    const char *const *settings;
    const char *prefix; /* of the keys that are looked up; may be null */
    int count;
    tlm_tensor tensors[MOST_TENSORS];
    uint32_t taken;
    int64_t experts; /* 0 if the tensors have no such axis */
} tlmi_checkpoint;

/* A tensor, without its axis of experts. `data` is null if an optional one is absent. */
typedef struct {
    const char *name;
    tlm_type type;
    int rank;
    const int64_t *shape;
    int64_t count; /* of elements, for one expert */
    const uint8_t *data;
} tlmi_tensor;

tlm_status tlmi_checkpoint_open(tlmi_checkpoint *self, const char *format,
                                const char *const *settings, const tlm_tensor *const *tensors);

/* Refuses any tensor that was not taken, since the codes may mean something else beside it. */
tlm_status tlmi_checkpoint_close(const tlmi_checkpoint *self);

/* ---- Settings ---- */

/* Null if it is absent. */
const char *tlmi_setting(const tlmi_checkpoint *self, const char *key);
bool tlmi_setting_is(const tlmi_checkpoint *self, const char *key, const char *value);

/* `known` has words between bars. Gives the index of the setting's, or `absent` if there is none;
 * an `absent` of -1 requires the setting. */
tlm_status tlmi_setting_among(const tlmi_checkpoint *self, const char *key, const char *known,
                              int absent, int *index);

/* A setting that must be there, with `count` whole numbers of -1 or more. */
tlm_status tlmi_setting_numbers(const tlmi_checkpoint *self, const char *key, int count,
                                int64_t *numbers);

/* ---- Tensors ---- */

bool tlmi_has_tensor(const tlmi_checkpoint *self, const char *name);

/* Takes a tensor that must be there, with one of the types. */
tlm_status tlmi_take(tlmi_checkpoint *self, const char *name, uint32_t types, int rank,
                     tlmi_tensor *tensor);

/* The same for the first tensor, which has an axis of experts if it has one more than `rank`. */
tlm_status tlmi_take_codes(tlmi_checkpoint *self, const char *name, uint32_t types, int rank,
                           tlmi_tensor *tensor);

/* Takes a tensor that must be rows x columns, but for axes of length 1. */
tlm_status tlmi_take_shaped(tlmi_checkpoint *self, const char *name, uint32_t types, int64_t rows,
                            int64_t columns, tlmi_tensor *tensor);

static inline const uint8_t *tlmi_element_at(const tlmi_tensor *tensor, int64_t expert,
                                             int64_t index) {
    return tensor->data + (expert * tensor->count + index) * tlmi_bytes(tensor->type);
}

/* Of a tensor of i32. */
static inline uint32_t tlmi_word_at(const tlmi_tensor *tensor, int64_t expert, int64_t index) {
    uint32_t word;
    __builtin_memcpy(&word, tensor->data + (expert * tensor->count + index) * 4, sizeof word);
    return word;
}

#endif
