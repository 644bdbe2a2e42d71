#include "generators.h"

#include "call.h"
#include "catalog.h"
#include "fields.h"
#include "layout.h"

#define PLACES "device|shared|private|fragments"

typedef struct {
    tlm_instruction instruction;
    tlm_type accumulator;
    tlm_operand matrix;
} query;

static const field key_fields[] = {
    {"target", FIELD_TEXT, offsetof(tlm_selection_key, target)},
    {"a", FIELD_TYPE, offsetof(tlm_selection_key, a)},
    {"b", FIELD_TYPE, offsetof(tlm_selection_key, b)},
    {"d", FIELD_TYPE, offsetof(tlm_selection_key, accumulator)},
    {"m", FIELD_NUMBER, offsetof(tlm_selection_key, m)},
    {"n", FIELD_NUMBER, offsetof(tlm_selection_key, n)},
    {"single_rate", FIELD_FLAG, offsetof(tlm_selection_key, single_rate)},
    {"scaled", FIELD_FLAG, offsetof(tlm_selection_key, scaled)},
    {"scale_type", FIELD_TYPE, offsetof(tlm_selection_key, scale_type)},
    {"scale_block", FIELD_NUMBER, offsetof(tlm_selection_key, scale_block)},
    {0}};

static const field query_fields[] = {{"target", FIELD_TEXT, offsetof(query, instruction.target)},
                                     {"instruction", FIELD_TEXT, offsetof(query, instruction.name)},
                                     {"wave", FIELD_NUMBER, offsetof(query, instruction.wave)},
                                     {"a", FIELD_TYPE, offsetof(query, instruction.a)},
                                     {"b", FIELD_TYPE, offsetof(query, instruction.b)},
                                     {"d", FIELD_TYPE, offsetof(query, accumulator)},
                                     {"matrix", FIELD_CHOICE, offsetof(query, matrix), "a|b|d"},
                                     {0}};

static const field tile_fields[] = {
    {"target", FIELD_TEXT, offsetof(tlm_tile, target)},
    {"prefix", FIELD_TEXT, offsetof(tlm_tile, prefix)},
    {"lane", FIELD_TEXT, offsetof(tlm_tile, lane)},
    {"scratch", FIELD_TEXT, offsetof(tlm_tile, scratch)},
    {"dialect", FIELD_CHOICE, offsetof(tlm_tile, dialect), "native|hip|rocwmma|cuda|metal"},
    {"site", FIELD_CHOICE, offsetof(tlm_tile, site), "statement|scope|update|map|row-sum|row-max"},
    {"m", FIELD_NUMBER, offsetof(tlm_tile, m)},
    {"n", FIELD_NUMBER, offsetof(tlm_tile, n)},
    {"k", FIELD_NUMBER, offsetof(tlm_tile, k)},
    {"instruction", FIELD_TEXT, offsetof(tlm_tile, instruction)},
    {"expression", FIELD_TEXT, offsetof(tlm_tile, expression)},
    {"wave", FIELD_NUMBER, offsetof(tlm_tile, wave)},
    {"rolled", FIELD_FLAG, offsetof(tlm_tile, rolled)},
    {"zero", FIELD_FLAG, offsetof(tlm_tile, starts_at_zero)},
    {"no_store", FIELD_FLAG, offsetof(tlm_tile, skips_store)},
    {"by_rows", FIELD_FLAG, offsetof(tlm_tile, by_rows)},
    {0}};

static const field operand_fields[] = {
    {"pointer", FIELD_TEXT, offsetof(tlm_tile_operand, pointer)},
    {"offset", FIELD_TEXT, offsetof(tlm_tile_operand, offset)},
    {"type", FIELD_TYPE, offsetof(tlm_tile_operand, type)},
    {"place", FIELD_CHOICE, offsetof(tlm_tile_operand, place), PLACES},
    {"a leading dimension", FIELD_NUMBER, offsetof(tlm_tile_operand, leading_dimension)},
    {"a transposition", FIELD_FLAG, offsetof(tlm_tile_operand, transposed)},
    {"swizzle", FIELD_FLAG, offsetof(tlm_tile_operand, swizzled)},
    {"line_swizzle", FIELD_FLAG, offsetof(tlm_tile_operand, line_swizzle)},
    {"runtime_ld", FIELD_TEXT, offsetof(tlm_tile_operand, leading_expression)},
    {"rows", FIELD_TEXT, offsetof(tlm_tile_operand, rows)},
    {"columns", FIELD_TEXT, offsetof(tlm_tile_operand, columns)},
    {0}};

static const field scale_fields[] = {
    {"type", FIELD_TYPE, offsetof(tlm_tile_scale, type)},
    {"block", FIELD_NUMBER, offsetof(tlm_tile_scale, block)},
    {"pointer", FIELD_TEXT, offsetof(tlm_tile_scale, pointer)},
    {"line_stride", FIELD_TEXT, offsetof(tlm_tile_scale, line_stride)},
    {"block_stride", FIELD_TEXT, offsetof(tlm_tile_scale, block_stride)},
    {"place", FIELD_CHOICE, offsetof(tlm_tile_scale, place), PLACES},
    {0}};

/* Takes the item's reference. On a failure the list is released, and becomes null. */
static void append(PyObject **list, PyObject *item) {
    if (!item || PyList_Append(*list, item))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *truth(int value) {
    return value ? Py_True : Py_False;
}

static PyObject *modifier(int value) {
    return value < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(value);
}

PyObject *select_instruction(PyObject *module, PyObject *given) {
    (void)module;
    tlm_selection_key key = {.size = sizeof key};
    tlm_selection found = {.size = sizeof found};
    if (!take_fields(given, key_fields, &key) || !succeeded(tlm_select(&key, &found)))
        return NULL;
    return Py_BuildValue(
        "{s:s, s:s, s:i, s:i, s:i, s:i, s:i, s:i, s:O, s:i, s:N, s:N, s:i, s:i, s:i}",
        "instruction", found.instruction, "accumulator", tlm_type_name(found.accumulator), "m",
        found.m, "n", found.n, "blocks", found.blocks, "wave", found.lanes, "k_per_xdlops",
        found.k_per_xdlops, "k1_per_xdlops", found.k1_per_xdlops, "a_broadcast",
        truth(found.a_broadcast), "issues", found.issues, "cbsz", modifier(found.cbsz), "blgp",
        modifier(found.blgp), "input_blocks", found.input_blocks, "group_size", found.group_size,
        "groups_per_block", found.groups_per_block);
}

static PyObject *names_of(uint64_t types) {
    const char *names[65] = {0};
    for (int type = 0, count = 0; type < 64; type++)
        if (types >> type & 1)
            names[count++] = tlm_type_name((tlm_type)type);
    return tuple_of(names);
}

static PyObject *instruction_of(const tlm_instruction_info *info) {
    return Py_BuildValue(
        "{s:s, s:i, s:i, s:i, s:i, s:N, s:N, s:s, s:i, s:(iii), s:i, s:i, s:s, s:s, s:O, s:O, s:N, "
        "s:i}",
        "name", info->name, "m", info->m, "n", info->n, "k", info->k, "blocks", info->blocks,
        "a_types", names_of(info->a_types), "b_types", names_of(info->b_types), "accumulator",
        tlm_type_name(info->accumulator), "wave", info->lanes, "registers", info->a_registers,
        info->b_registers, info->d_registers, "rate", info->rate, "cycles", info->cycles,
        "subnormals", subnormal_names[info->subnormals], "model", info->model, "matrix_unit",
        truth(info->matrix_unit), "scaled", truth(info->scaled), "scale_types",
        names_of(info->scale_types), "scale_block", (int)info->scale_block);
}

static bool take_query(PyObject *given, query *self) {
    *self = (query){.instruction.size = sizeof self->instruction};
    return take_fields(given, query_fields, self);
}

PyObject *list_instructions(PyObject *module, PyObject *given) {
    (void)module;
    query self;
    PyObject *list = take_query(given, &self) ? PyList_New(0) : NULL;
    const tlm_type types[3] = {self.instruction.a, self.instruction.b, self.accumulator};
    tlm_instruction_info info = {.size = sizeof info};
    for (int i = 0; list; i++) {
        tlm_status status =
            tlm_instruction_at(self.instruction.target, self.instruction.wave, i, &info);
        if (status == TLM_UNAVAILABLE)
            break;
        if (!succeeded(status))
            Py_CLEAR(list);
        else if (instruction_takes(&info, types))
            append(&list, instruction_of(&info));
    }
    return list;
}

PyObject *wrap_instruction(PyObject *module, PyObject *given) {
    (void)module;
    query self;
    char *name, *source;
    if (!take_query(given, &self) ||
        !succeeded(tlm_instruction_source(&self.instruction, &name, &source)))
        return NULL;
    PyObject *fields = Py_BuildValue("(ss)", name, source);
    tlm_free(name);
    tlm_free(source);
    return fields;
}

static PyObject *picture_of(const query *self, layout places) {
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return PyErr_NoMemory();
    const tlm_status status = layout_draw(&places, &self->instruction, self->matrix, out);
    const bool is_cut = ferror(out);
    PyObject *picture = fclose(out) || is_cut || !text ? PyErr_NoMemory()
                        : succeeded(status)            ? PyUnicode_FromString(text)
                                                       : NULL;
    free(text);
    return picture;
}

PyObject *lay_out(PyObject *module, PyObject *given) {
    (void)module;
    query self;
    tlm_element_place *places;
    int32_t count;
    if (!take_query(given, &self) ||
        !succeeded(tlm_instruction_layout(&self.instruction, self.matrix, &places, &count)))
        return NULL;
    PyObject *list = PyList_New(0);
    for (const tlm_element_place *at = places; list && at < places + count; at++)
        append(&list, Py_BuildValue("(iiiiii)", at->block, at->row, at->column, at->lane, at->word,
                                    at->bit));
    PyObject *fields =
        list ? Py_BuildValue("(NN)", list, picture_of(&self, layout_measure(places, count))) : NULL;
    tlm_free(places);
    return fields;
}

static PyObject *arms_of(const tlm_tile_descriptor *found) {
    PyObject *list = PyList_New(0);
    for (int i = 0; list && found->arms[i]; i++) {
        const tlm_tile_arm *arm = found->arms[i];
        append(&list,
               Py_BuildValue("{s:(sss), s:s, s:s, s:(iii), s:(iii), s:s, s:O}", "types",
                             tlm_type_name(arm->a), tlm_type_name(arm->b), tlm_type_name(arm->d),
                             "accumulator", tlm_type_name(arm->accumulator), "instruction",
                             arm->instruction, "tile", arm->m, arm->n, arm->k, "multiples",
                             arm->lda_multiple, arm->ldb_multiple, arm->ldd_multiple, "note",
                             arm->note, "widens", truth(arm_widens(arm))));
    }
    return Py_BuildValue("(i(iii)N)", found->wave, found->m, found->n, found->k, list);
}

PyObject *list_arms(PyObject *module, PyObject *given) {
    (void)module;
    PyObject *names, *fields, *stated;
    tlm_tile tile = {0};
    tlm_policy policy;
    if (!PyArg_ParseTuple(given, "O!OO", &PyTuple_Type, &names, &fields, &stated) ||
        !take_fields(fields, tile_fields, &tile) || !take_policy(stated, &policy))
        return NULL;
    const int32_t count = (int32_t)PyTuple_GET_SIZE(names);
    const char **targets = PyMem_New(const char *, (size_t)count);
    if (!targets)
        return PyErr_NoMemory();
    bool taken = true;
    for (int i = 0; taken && i < count; i++)
        taken = take_text(PyTuple_GET_ITEM(names, i), "target", &targets[i]);
    tlm_tile_descriptor *found = NULL;
    PyObject *result =
        taken && succeeded(tlm_tile_describe_common(targets, count, tile.dialect, &policy, &found))
            ? arms_of(found)
            : NULL;
    tlm_free(found);
    PyMem_Free((void *)targets);
    return result;
}

static PyObject *statement_of(const tlm_tile_statement *made) {
    return Py_BuildValue(
        "{s:O, s:z, s:s, s:z, s:i, s:i, s:i, s:O, s:i, s:i, s:i, s:i, s:s, s:s, s:s, s:s, "
        "s:O, s:O, s:(iii), s:i, s:s}",
        "accepted", truth(made->accepted), "reason", made->accepted ? NULL : made->reason,
        "accumulator", tlm_type_name(made->accumulator), "instruction",
        made->accepted ? made->instruction : NULL, "loads_a", made->loads_a, "loads_b",
        made->loads_b, "mma_count", made->mma_count, "uses_ldmatrix", truth(made->uses_ldmatrix),
        "wave", made->wave, "alignment", made->alignment, "scratch_bytes", made->scratch_bytes,
        "wave_barriers", made->wave_barriers, "note", made->note, "prelude", made->prelude,
        "source", made->source, "closing", made->closing, "ldmatrix_a", truth(made->ldmatrix_a),
        "ldmatrix_b", truth(made->ldmatrix_b), "fragment", made->fragment_m, made->fragment_n,
        made->fragment_k, "own_rows", made->own_rows, "rows_type", made->rows_type);
}

PyObject *render_tile(PyObject *module, PyObject *given) {
    (void)module;
    PyObject *fields, *own[3], *scaled[3], *stated;
    tlm_tile_operand operands[3];
    tlm_tile_scale scales[3];
    tlm_tile tile = {.size = sizeof tile, .a = &operands[0], .b = &operands[1], .d = &operands[2]};
    tlm_policy policy;
    if (!PyArg_ParseTuple(given, "O(OOO)(OOO)O", &fields, &own[0], &own[1], &own[2], &scaled[0],
                          &scaled[1], &scaled[2], &stated) ||
        !take_fields(fields, tile_fields, &tile) || !take_policy(stated, &policy))
        return NULL;
    for (int i = 0; i < 3; i++) {
        scales[i] = (tlm_tile_scale){.size = sizeof *scales};
        operands[i] = (tlm_tile_operand){.size = sizeof *operands,
                                         .scale = scaled[i] == Py_None ? NULL : &scales[i]};
        if (!take_fields(own[i], operand_fields, &operands[i]) ||
            (operands[i].scale && !take_fields(scaled[i], scale_fields, &scales[i])))
            return NULL;
    }
    tlm_tile_statement *made;
    if (!succeeded(tlm_tile_render(&tile, &policy, &made)))
        return NULL;
    PyObject *result = statement_of(made);
    tlm_free(made);
    return result;
}
