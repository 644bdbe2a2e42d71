// Quantises, dequantises or packs one matrix, a step for each launch. Any grid will do. The file
// before this one says what a range gives (finish_area), and how elements are written (write_run).

#include "conversion/values.cuh"
#include "format.cuh"

DEVICE u32 parts_of(u32 count, u32 part) {
    return (count - 1) / part + 1;
}

// Areas are numbered along the fast axis, and so are the values in one.
struct Area {
    Place first;
    u32 width, size;

    METHOD Area(GIVEN Conversion &job, u32 number) {
        const int fast = job.fast;
        const u32 abreast = parts_of(job.extent[fast], job.area[fast]);
        const u32 along = number % abreast * job.area[fast],
                  across = number / abreast * job.area[!fast];
        first = place_of(fast, along, across);
        width = lesser(job.area[fast], job.extent[fast] - along);
        size = width * lesser(job.area[!fast], job.extent[!fast] - across);
    }
};

// A thread's share of an area's values, or of its pieces' ranges.
DEVICE Range own_range(GIVEN Conversion &job, u32 areas, u32 number, u32 piece, u32 member) {
    Range range = {0, 0, true};
    if (job.step == CONVERSION_JOIN) {
        for (u32 i = member; i < job.pieces; i += job.team)
            range = joined(range, job.ranges[i * areas + number]);
        return range;
    }
    const Area area(job, number);
#pragma unroll 4
    for (u32 i = piece * job.team + member; i < area.size; i += job.pieces * job.team)
        range = joined(
            range,
            range_of(value_at(
                job, area.first.moved(job.fast, i % area.width).moved(!job.fast, i / area.width))));
    return range;
}

// Every thread of the block comes here, and the first of each team gets the team's range.
DEVICE Range team_range(SHARED Range *own, u32 team, u32 member, Range range) {
    for (u32 half = team / 2; half; half /= 2) {
        if (member >= half && member < 2 * half)
            *own = range;
        block_barrier();
        if (member < half)
            range = joined(range, own[half]);
    }
    block_barrier();
    return range;
}

DEVICE void survey(GIVEN Conversion &job, SHARED Range *shared, u32 thread, u32 block, u32 blocks) {
    const u32 areas = parts_of(job.extent[0], job.area[0]) * parts_of(job.extent[1], job.area[1]);
    const u32 pieces = job.step == CONVERSION_JOIN ? 1 : job.pieces;
    const u32 teams = CONVERSION_THREADS / job.team, member = thread % job.team;
    for (u32 first = block * teams; first < areas * pieces; first += blocks * teams) {
        const u32 item = first + thread / job.team;
        const bool exists = item < areas * pieces;
        const Range range = team_range(
            shared + thread, job.team, member,
            exists ? own_range(job, areas, item % areas, item / areas, member) : Range{});
        if (exists && member == 0 && pieces > 1)
            job.ranges[item] = range;
        else if (exists && member == 0)
            finish_area(job, Area(job, item).first, range);
    }
}

DEVICE void write_runs(GIVEN Conversion &job, u32 first, u32 step) {
    const u32 runs = parts_of(job.padded[job.along], CONVERSION_RUN),
              lines = job.padded[!job.along];
    const bool follows = job.fast == job.along;
    for (u32 item = first; item < runs * lines; item += step) {
        const u32 run = follows ? item % runs : item / lines,
                  line = follows ? item / runs : item % lines;
        write_run(job, place_of(job.along, run * CONVERSION_RUN, line));
    }
}

// KERNEL takes whatever this name means.
#define Arguments Conversion

KERNEL(tilemma_convert, CONVERSION_THREADS, 1) {
    DECLARE_SHARED_MEMORY;
    if (CHOOSES_SCALES && arguments.step != CONVERSION_WRITE)
        survey(arguments, (SHARED Range *)memory, THREAD_INDEX, BLOCK_INDEX, BLOCK_COUNT);
    else
        write_runs(arguments, BLOCK_INDEX * CONVERSION_THREADS + THREAD_INDEX,
                   BLOCK_COUNT * CONVERSION_THREADS);
}
