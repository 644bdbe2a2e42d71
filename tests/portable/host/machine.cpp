// A GPU on the host. Each lane is a fibre, and each wave runs as far ahead of the others as the
// barriers allow, so a kernel that lacks one goes wrong every time. Shared memory starts poisoned,
// and an asynchronous copy poisons its place at once and lands as late as it may.
#undef _FORTIFY_SOURCE // which forbids a jump to another stack
#include "machine.hpp"

#include <algorithm>
#include <cmath>
#include <csetjmp>
#include <cstdint>
#include <cstring>
#include <deque>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <ucontext.h>
#include <vector>

enum { MOST_SHARED_BYTES = 256 << 10, STACK_BYTES = 128 << 10, POISON = 0xff };

alignas(1024) unsigned char memory[MOST_SHARED_BYTES];

namespace host {

unsigned thread_index, block_index, block_count, block_threads;

// ---- Instructions ----

enum Kind { TABLE, F32, TF32, F64, I32, F16, BF16 };

struct Place {
    int32_t block, row, column, lane, bit;
};

// As tables.py writes it. Three of these follow one another, each with its places and its values.
struct Operand {
    int32_t kind, bits, blocks, rows, columns, count;

    const Place *begin() const {
        return (const Place *)(this + 1);
    }
    const Place *end() const {
        return begin() + count;
    }
    const float *values() const {
        return (const float *)end();
    }
    const Operand *next() const {
        return (const Operand *)(values() + (bits <= 16 ? 1 << bits : 0));
    }
    int index(const Place &at) const {
        return (at.block * rows + at.row) * columns + at.column;
    }
};

template <class T> T as(uint64_t code) {
    T value;
    memcpy(&value, &code, sizeof value);
    return value;
}

double read(const Operand &of, const void *registers, int bit) {
    uint64_t code = 0;
    for (int byte = (bit + of.bits - 1) / 8; byte >= bit / 8; byte--)
        code = code << 8 | ((const uint8_t *)registers)[byte];
    code = code >> bit % 8 & ~0ULL >> (64 - of.bits);
    return of.bits <= 16    ? of.values()[code]
           : of.kind == F64 ? as<double>(code)
           : of.kind == I32 ? (double)as<int32_t>(code)
                            : as<float>(of.kind == TF32 ? code & ~0x1fffU : code);
}

void write(const Operand &of, void *registers, int bit, double value) {
    const float single = (float)value;
    const _Float16 half = of.kind == F16 ? (_Float16)single : 0;
    const int32_t whole = of.kind == I32 ? (int32_t)(int64_t)value : 0;
    const void *code = of.kind == F64    ? (const void *)&value
                       : of.kind == I32  ? (const void *)&whole
                       : of.kind == F16  ? (const void *)&half
                       : of.kind == BF16 ? (const char *)&single + 2
                                         : (const void *)&single;
    memcpy((char *)registers + bit / 8, code, of.bits / 8);
}

double rounded(int kind, double value) {
    if (kind != F16 && kind != BF16)
        return value;
    if (std::fabs(value) >= (kind == F16 ? 65520 : 0x1.ffp127))
        return value * INFINITY;
    const uint64_t exponent = __builtin_bit_cast(uint64_t, value) & 0x7ffULL << 52;
    const double aligner = std::max(as<double>(exponent), kind == F16 ? 0x1p-14 : 0x1p-126) *
                           (kind == F16 ? 0x1.8p42 : 0x1.8p45);
    return value + aligner - aligner;
}

// d += a b, with a rounding after each product and k rising, so that the bits show the order of k.
extern "C" void chain(int kind, const double *a, const double *b, double *d, int m, int n, int k) {
    for (int i = 0; i < m; i++, d += n)
        for (int at = 0; at < k; at++) {
            const double x = a[i * k + at], *y = b + at * n;
            if (kind == F32)
                for (int j = 0; j < n; j++)
                    d[j] = (float)(d[j] + x * y[j]);
            else
                for (int j = 0; j < n; j++)
                    d[j] = rounded(kind, kind == F64 ? std::fma(x, y[j], d[j]) : d[j] + x * y[j]);
        }
}

extern "C" {
const Operand *(*find_tables)(const char *name, int first, int second, bool scaled);
// If set, this sums in place of `chain`.
void (*model)(const Operand *a, const double *x, const double *y, double *d);
double scales[2][2048]; // that x and y include, value by value
int64_t issues;
}

// ---- Lanes ----

struct Copy {
    unsigned address;
    const void *from;
};

struct Access {
    unsigned address, bytes;
};

enum State { READY, AT_BARRIER, AT_ISSUE, AT_LDMATRIX, DONE };

struct Lane {
    jmp_buf resume;
    std::vector<char> stack;
    State state;
    const Issue *issue;
    unsigned *registers, address;
    int squares, barriers;
    bool turns;
    std::deque<std::vector<Copy>> groups; // the last is open
    std::vector<Access> accesses;
};

Lane lanes[1024];
jmp_buf scheduler;
void (*kernel)(const void *);
const void *arguments;
int watched_barriers;

void pause(State state) {
    lanes[thread_index].state = state;
    if (!_setjmp(lanes[thread_index].resume))
        _longjmp(scheduler, 1);
}

void lane_main() {
    for (;;) {
        kernel(arguments);
        pause(DONE);
    }
}

void resume(unsigned index) {
    Lane &lane = lanes[thread_index = index];
    if (_setjmp(scheduler))
        return;
    if (!lane.stack.empty())
        _longjmp(lane.resume, 1);
    ucontext_t start;
    lane.stack.resize(STACK_BYTES);
    getcontext(&start);
    start.uc_stack = {.ss_sp = lane.stack.data(), .ss_flags = 0, .ss_size = STACK_BYTES};
    makecontext(&start, lane_main, 0);
    setcontext(&start);
}

void note(const void *place, size_t bytes) {
    const size_t address = (const unsigned char *)place - memory;
    if (address < MOST_SHARED_BYTES && lanes[thread_index].barriers < watched_barriers)
        lanes[thread_index].accesses.push_back({(unsigned)address, (unsigned)bytes});
}

void block_barrier() {
    lanes[thread_index].barriers++;
    pause(AT_BARRIER);
}

void issue(const Issue &own) {
    lanes[thread_index].issue = &own;
    pause(AT_ISSUE);
}

void ldmatrix(int count, bool turns, unsigned *registers, unsigned address) {
    Lane &lane = lanes[thread_index];
    lane.squares = count, lane.turns = turns, lane.registers = registers, lane.address = address;
    note(memory + address, 16);
    pause(AT_LDMATRIX);
}

void copy_async(unsigned address, const void *from, bool wanted) {
    note(memory + address, 16);
    if (!wanted)
        return;
    memset(memory + address, POISON, 16);
    lanes[thread_index].groups.back().push_back({address, from});
}

void await_copies(int pending) {
    auto &groups = lanes[thread_index].groups;
    for (groups.emplace_back(); (int)groups.size() > pending + 1; groups.pop_front())
        for (Copy copy : groups.front())
            memcpy(memory + copy.address, __builtin_assume_aligned(copy.from, 16), 16);
}

// ---- Waves ----

void load_squares(const Lane *wave) {
    for (int lane = 0; lane < 32; lane++)
        for (int i = 0; i < 2 * wave->squares; i++) {
            const int along = lane % 4 * 2 + i % 2, line = wave->turns ? along : lane / 4;
            const unsigned address = wave[i / 2 * 8 + line].address;
            if (address % 16)
                throw std::runtime_error("ldmatrix reads a line that is not aligned");
            memcpy((char *)wave[lane].registers + 2 * i,
                   memory + address + 2 * (wave->turns ? lane / 4 : along), 2);
        }
}

double scale_value(unsigned code, bool is_e4m3) {
    if (!is_e4m3)
        return code == 255 ? NAN : std::ldexp(1.0, (int)code - 127);
    if (code > 127)
        throw std::runtime_error("a scale has a sign");
    return code == 127 ? NAN
           : code < 8  ? std::ldexp(code, -9)
                       : std::ldexp(8 + code % 8, (int)code / 8 - 10);
}

// An MFMA has a line's scale for block b in the lane of group b. A WMMA has them all in the line's
// own lane, and mma.sync in the first or second lane of the line's four.
void apply_scales(const Lane *wave, const Operand &of, int side, std::vector<double> &values) {
    const char *name = wave->issue->name;
    const bool is_mfma = strstr(name, "mfma"), is_wmma = strstr(name, "wmma");
    const bool is_e4m3 = strstr(name, "ue4m3");
    const int each = strstr(name, "scale16") || strstr(name, "4X") ? 16 : 32;
    for (int at = 0; at < of.rows * of.columns; at++) {
        const int line = side ? at % of.columns : at / of.columns;
        const int block = (side ? at / of.columns : at % of.columns) / each;
        const int lane = is_mfma   ? line + block * (side ? of.columns : of.rows)
                         : is_wmma ? line
                                   : line % 8 * 4 + line / 8;
        const unsigned code = wave[lane].issue->scales[side] >> (is_mfma ? 0 : 8 * block) & 255;
        values[at] *= scales[side][at] = scale_value(code, is_e4m3);
    }
}

const Operand *tables;

void multiply(const Lane *wave) {
    static std::vector<double> values[3];
    const Issue &first = *wave->issue;
    if (!tables && !(tables = find_tables(first.name, first.first, first.second, first.scaled)))
        throw std::runtime_error(std::string("there is no table for ") + first.name);
    const Operand *of[] = {tables, tables->next(), tables->next()->next()};
    for (int which = 0; which < 3; which++) {
        const Operand &x = *of[which];
        values[which].resize(x.blocks * x.rows * x.columns);
        int before = -1; // copies of an element are listed together
        for (const Place &at : x) {
            const Issue &own = *wave[at.lane].issue;
            const double value = read(x, which == 0 ? own.a : which == 1 ? own.b : own.d, at.bit);
            if (x.index(at) == before && memcmp(&value, &values[which][before], sizeof value) != 0)
                throw std::runtime_error("the copies of an element differ");
            values[which][before = x.index(at)] = value;
        }
    }
    for (int side = 0; first.scaled && side < 2; side++)
        apply_scales(wave, *of[side], side, values[side]);
    const int m = of[2]->rows, n = of[2]->columns, k = tables->columns;
    if (model)
        model(tables, values[0].data(), values[1].data(), values[2].data());
    else
        for (int block = 0; block < tables->blocks; block++)
            chain(of[2]->kind, &values[0][block * m * k], &values[1][block * k * n],
                  &values[2][block * m * n], m, n, k);
    for (const Place &at : *of[2])
        write(*of[2], wave[at.lane].issue->d, at.bit, values[2][of[2]->index(at)]);
    issues++;
}

// To its next barrier, or to its end.
State run_wave(unsigned first, unsigned width) {
    for (const Lane *wave = lanes + first;;) {
        for (unsigned lane = 0; lane < width; lane++)
            resume(first + lane);
        if (std::any_of(wave, wave + width, [&](auto &lane) { return lane.state != wave->state; }))
            throw std::runtime_error("the lanes of a wave have parted");
        if (wave->state == AT_ISSUE)
            multiply(wave);
        else if (wave->state == AT_LDMATRIX)
            load_squares(wave);
        else
            return wave->state;
    }
}

void run_block(unsigned width, unsigned shared_bytes) {
    memset(memory, POISON, shared_bytes + 1024);
    for (Lane *lane = lanes; lane < lanes + block_threads; lane++) {
        lane->groups.assign(1, {});
        lane->accesses.clear();
        lane->barriers = 0;
    }
    for (std::set<State> states; !states.count(DONE);) {
        states.clear();
        for (unsigned first = 0; first < block_threads; first += width)
            states.insert(run_wave(block_index % 2 ? block_threads - width - first : first, width));
        if (states.size() > 1)
            throw std::runtime_error("some waves have ended, and others wait at a barrier");
    }
    if (std::count(memory + shared_bytes, memory + shared_bytes + 1024, POISON) != 1024)
        throw std::runtime_error("shared memory was written past its end");
}

// Gives null, or what went wrong.
extern "C" const char *launch(void (*entry)(const void *), const void *given, unsigned blocks,
                              unsigned threads, unsigned width, unsigned shared_bytes) {
    static std::string fault;
    kernel = entry, arguments = given, block_count = blocks, block_threads = threads;
    tables = nullptr;
    try {
        for (block_index = 0; block_index < blocks; block_index++)
            run_block(width, shared_bytes);
    } catch (const std::runtime_error &error) {
        for (Lane &lane : lanes)
            lane.stack.clear();
        return (fault = error.what()).c_str();
    }
    return nullptr;
}

// ---- Bank conflicts, in a kernel that was compiled with -fsanitize=thread for its hooks ----

extern "C" void watch(int barriers) {
    watched_barriers = barriers;
}

// In the last block. Neighbouring lanes share a pass, as many as could fill the banks of 4 bytes.
// Gives the most words that one pass takes from one bank.
extern "C" int worst_conflict(unsigned width, unsigned banks) {
    size_t worst = 0;
    for (size_t i = 0; i < lanes->accesses.size(); i++) {
        const unsigned words = std::max(lanes->accesses[i].bytes / 4, 1U);
        for (unsigned first = 0, pass = std::min(banks / words, width); first < block_threads;
             first += pass) {
            std::map<unsigned, std::set<unsigned>> in_bank;
            for (unsigned n = 0; n < pass * words; n++) {
                const unsigned word =
                    lanes[first + n / words].accesses.at(i).address / 4 + n % words;
                in_bank[word % banks].insert(word);
                worst = std::max(worst, in_bank[word % banks].size());
            }
        }
    }
    return (int)worst;
}

// NOLINTBEGIN(bugprone-reserved-identifier)
#define HOOKS(bytes)                                                                               \
    extern "C" void __tsan_read##bytes(void *place) {                                              \
        note(place, bytes);                                                                        \
    }                                                                                              \
    extern "C" void __tsan_write##bytes(void *place) {                                             \
        note(place, bytes);                                                                        \
    }                                                                                              \
    extern "C" void __tsan_unaligned_read##bytes(void *place) {                                    \
        note(place, bytes);                                                                        \
    }                                                                                              \
    extern "C" void __tsan_unaligned_write##bytes(void *place) {                                   \
        note(place, bytes);                                                                        \
    }
HOOKS(1)
HOOKS(2)
HOOKS(4)
HOOKS(8)
HOOKS(16)

extern "C" void *__tsan_memcpy(void *to, const void *from, size_t bytes) {
    note(to, bytes), note(from, bytes);
    return memcpy(to, from, bytes);
}
extern "C" void *__tsan_memset(void *to, int value, size_t bytes) {
    return memset(to, value, bytes);
}
extern "C" void __tsan_init() {}
extern "C" void __tsan_func_entry(void *) {}
extern "C" void __tsan_func_exit() {}
// NOLINTEND(bugprone-reserved-identifier)

} // namespace host
