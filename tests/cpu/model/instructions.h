/* x86 instructions in software: a lane of each vector instruction, and AMX's tiles. */
#ifndef MODEL_INSTRUCTIONS_H
#define MODEL_INSTRUCTIONS_H

#include <stdint.h>

uint32_t model_vdpbf16ps(uint32_t sum, uint32_t x, uint32_t y);
uint32_t model_vfmadd231ph(uint32_t sum, uint32_t x, uint32_t y);
uint32_t model_vpmaddwd(uint32_t x, uint32_t y);
uint32_t model_vpdpbusd(uint32_t sum, uint32_t x, uint32_t y);

/* Each thread has its own tiles. These abort where the hardware would fault. */
void model_ldtilecfg(const void *configuration);
void model_sttilecfg(void *configuration);
void model_tilezero(int tile);
void model_tileloadd(int tile, const void *from, int64_t pitch);
void model_tilestored(int tile, void *to, int64_t pitch);
void model_tile_product(const char *mnemonic, int sums, int left, int right);

#endif
