// What a kernel sees of the host's stand-in for a GPU. It includes nothing, so that kernels compile
// quickly.
#pragma once

namespace host {

extern unsigned thread_index, block_index, block_count, block_threads;

void block_barrier();

// The lanes of a wave meet here, and the instruction is computed from the vendor's own tables.
// `first` and `second` are its modifiers.
struct Issue {
    const char *name;
    const void *a, *b;
    void *d;
    int first, second;
    bool scaled;
    unsigned long long scales[2]; // a byte for each block
};
void issue(const Issue &own);

void ldmatrix(int count, bool turns, unsigned *registers, unsigned address);
void copy_async(unsigned address, const void *from, bool wanted);
void await_copies(int pending);

} // namespace host

extern "C" unsigned char memory[];
