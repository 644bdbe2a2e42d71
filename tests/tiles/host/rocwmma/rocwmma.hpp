// A stand-in for the part of rocWMMA that tile statements use.
#pragma once

namespace rocwmma {

typedef _Float16 float16_t;
typedef host::Bf16 bfloat16_t;
struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

template <class Role, int M, int N, int K, class T, class Layout = void>
struct fragment : host::Opaque<T, 16> {
    static_assert(M == 16 && N == 16 && K == 16);
};

template <class Role, class T, class Layout>
void load_matrix_sync(fragment<Role, 16, 16, 16, T, Layout> &to, const T *from, unsigned pitch) {
    to.load(from, pitch, std::is_same_v<Layout, col_major>);
}

template <class T> using Sums = fragment<accumulator, 16, 16, 16, T>;

template <class T> void fill_fragment(Sums<T> &to, T value) {
    to.fill(value);
}

template <class T>
void load_matrix_sync(Sums<T> &to, const T *from, unsigned pitch, layout_t layout) {
    to.load(from, pitch, layout == mem_col_major);
}

template <class T>
void store_matrix_sync(T *to, const Sums<T> &from, unsigned pitch, layout_t layout) {
    from.store(to, pitch, layout == mem_col_major);
}

template <class T, class In, class OfA, class OfB>
void mma_sync(Sums<T> &d, const fragment<matrix_a, 16, 16, 16, In, OfA> &a,
              const fragment<matrix_b, 16, 16, 16, In, OfB> &b, const Sums<T> &c) {
    d.multiply(a, b, c);
}

} // namespace rocwmma
