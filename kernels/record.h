/* Where the fields of a record of encoded weights lie. This is both C and C++, and docs/weights.md
 * has the same in words. */
#ifndef TILEMMA_RECORD_H
#define TILEMMA_RECORD_H

#ifdef DEVICE /* a kernel's dialect defines this */
#define RECORD_FUNCTION DEVICE
typedef i64 RecordSize;
#else
#define RECORD_FUNCTION static inline
typedef int64_t RecordSize;
#endif

/* Codes come in runs of 32. Under 8 bits, byte i of a run has the low nibbles of codes i and i +
 * 16, and the bits above those are in 32-bit words of their own. */
enum { CODE_RUN = 32 };

/* From this many values on, records are multiples of 16 bytes, as a GPU's copy engine needs. */
enum { LONG_RECORD = 512 };

/* The bytes of one of each field; 0 if records lack it. */
typedef struct {
    int code_bits, group, outer_groups;
    int scale_bytes, minimum_bytes, outer_bytes, zero_bytes;
} RecordFormat;

/* Offsets in bytes. The low bits of the codes come first. */
typedef struct {
    RecordSize high_bits, scales, minima, outer_scales, outer_minima, zeros, bytes;
    RecordSize groups;
} Record;

/* Where, among a run's high bits, those of its code `place` start. Four adjacent codes have theirs
 * at the same place in four adjacent bytes, so one shift aligns them with their nibbles. */
RECORD_FUNCTION int high_bits_at(int code_bits, int place) {
    const int along = place / 4 * (code_bits - 4);
    return along / 8 * 32 + place % 4 * 8 + along % 8;
}

/* `bytes` is 0 or a power of two. */
RECORD_FUNCTION RecordSize aligned_to(RecordSize offset, int bytes) {
    return bytes ? (offset + bytes - 1) & -bytes : offset;
}

RECORD_FUNCTION Record record_of(RecordFormat format, RecordSize length) {
    const RecordSize runs = (length + CODE_RUN - 1) / CODE_RUN;
    Record at;
    at.groups = (length + format.group - 1) / format.group;
    const RecordSize outer =
        format.outer_bytes ? (at.groups + format.outer_groups - 1) / format.outer_groups : 0;
    at.high_bits = runs * (format.code_bits == 8 ? CODE_RUN : CODE_RUN / 2);
    at.scales = runs * format.code_bits * (CODE_RUN / 8);
    at.minima = aligned_to(at.scales + at.groups * format.scale_bytes, format.minimum_bytes);
    at.outer_scales = aligned_to(at.minima + at.groups * format.minimum_bytes, format.outer_bytes);
    at.outer_minima = at.outer_scales + outer * format.outer_bytes;
    at.zeros = at.outer_minima + (format.minimum_bytes ? outer * format.outer_bytes : 0);
    at.bytes = aligned_to(at.zeros + at.groups * format.zero_bytes, length < LONG_RECORD ? 4 : 16);
    return at;
}

#endif
