#include "emit/wrapper.h"

static const tlmi_instruction *find_wgmma(const tlmi_wgmma *wgmma) {
    const tlmi_instruction *row = tlmi_instructions;
    while (row->form != FORM_WGMMA || row->accumulator != wgmma->accumulator ||
           row->a_types != TYPE_BIT(wgmma->operand[0]) ||
           row->b_types != TYPE_BIT(wgmma->operand[1]))
        row++;
    return row;
}

void tlmi_print_wgmma(const tlmi_wgmma *wgmma, tlmi_text *text) {
    bool floats = wgmma->accumulator == TLM_F32;
    int registers = wgmma->columns * tlmi_formats[wgmma->accumulator].bits / 64;
    char mnemonic[NAME_BYTES];
    tlmi_mnemonic(find_wgmma(wgmma), wgmma->columns, mnemonic);
    tlmi_print(text,
               "typedef %s Fragment[%d];\n"
               "static __device__ __forceinline__ void multiply_accumulate(\n"
               "    Fragment &d, unsigned long long a, unsigned long long b, int continues) {\n"
               "    asm volatile(\"{.reg .pred p; setp.ne.b32 p, %%%d, 0; %s {\"",
               floats ? "float" : "unsigned", registers, registers + 2, mnemonic);
    for (int i = 0; i < registers; i++)
        tlmi_print(text, "%s%%%d%s%s", i % 16 ? "" : "\n        \"", i,
                   i + 1 < registers ? "," : "", i % 16 == 15 || i + 1 == registers ? "\"" : "");
    tlmi_print(text, "\n        \"}, %%%d, %%%d, p", registers, registers + 1);
    if (wgmma->accumulator != TLM_I32)
        tlmi_print(text, ", 1, 1");
    if (tlmi_formats[wgmma->operand[0]].bits == 16)
        tlmi_print(text, ", %d, %d", !wgmma->along_k[0], !wgmma->along_k[1]);
    tlmi_print(text, ";}\"\n        :");
    for (int i = 0; i < registers; i++)
        tlmi_print(text, "%s%s \"+%c\"(d[%d])", i ? "," : "", i && i % 6 == 0 ? "\n         " : "",
                   floats ? 'f' : 'r', i);
    tlmi_print(text, "\n        : \"l\"(a), \"l\"(b), \"r\"(continues));\n}\n");
}
