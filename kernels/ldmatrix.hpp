// A fragment of mma.sync from shared memory, in one instruction.
#ifndef TLM_LDMATRIX
#define TLM_LDMATRIX

namespace tlm {

struct Same; // tile_values.hpp

// Each register is a square of 8 lines of 16 bytes, and eight lanes give its lines' addresses.
template <int COUNT, bool TURNS> TLM_FUNCTION void load_squares(unsigned *r, const void *line) {
    const unsigned address = (unsigned)__cvta_generic_to_shared(line);
    if (COUNT == 4 && TURNS)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                     : "r"(address)
                     : "memory");
    else if (COUNT == 4)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                     : "r"(address)
                     : "memory");
    else if (COUNT == 2 && TURNS)
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0, %1}, [%2];"
                     : "=r"(r[0]), "=r"(r[1])
                     : "r"(address)
                     : "memory");
    else if (COUNT == 2)
        asm volatile("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0, %1}, [%2];"
                     : "=r"(r[0]), "=r"(r[1])
                     : "r"(address)
                     : "memory");
    else if (TURNS)
        asm volatile("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%1];"
                     : "=r"(r[0])
                     : "r"(address)
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];"
                     : "=r"(r[0])
                     : "r"(address)
                     : "memory");
}

template <class F, class How = Same, class M>
TLM_FUNCTION F load_matrix(M matrix, int row, int column, int lane) {
    constexpr int COUNT = sizeof(F) / 4;
    const int slot = (lane >> 3 & (COUNT - 1)) * (F::SLOTS / COUNT), line = lane & 7;
    unsigned r[4];
    load_squares<COUNT, (int)F::RUN_AXIS != (int)M::FAST_AXIS>(
        r, matrix.template at<1>(row + F::row(0, slot) + (M::FAST_AXIS ? line : 0),
                                 column + F::column(0, slot) + (M::FAST_AXIS ? 0 : line)));
    F fragment;
#pragma unroll
    for (int i = 0; i < COUNT; i++)
        fragment.r[i] = How()(r[i]);
    return fragment;
}

} // namespace tlm
#endif
