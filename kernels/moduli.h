/* The moduli of fixed_point's int8 products. This is both C and C++. */
#ifndef TILEMMA_MODULI_H
#define TILEMMA_MODULI_H

#ifdef DEVICE /* a kernel's dialect defines this */
#define MODULI_FUNCTION DEVICE
#else
#define MODULI_FUNCTION static inline
#endif

enum { MOST_MODULI = 16 };

/* The largest numbers up to 256 that share no factor: 256, 255, 253, 251, 247, 241 and so on, down
 * to 193. Each is a byte of these words below 256, so that no table has to lie in memory. */
MODULI_FUNCTION unsigned modulus_at(unsigned index) {
    const unsigned word = index < 8 ? (index < 4 ? 0x05030100U : 0x17110f09U)
                                    : (index < 12 ? 0x27211d1bU : 0x3f3b392dU);
    return 256 - (word >> index % 4 * 8 & 255);
}

#endif
