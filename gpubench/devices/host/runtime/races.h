// Finds accesses that nothing orders after another thread's write.
//
// Only writes are remembered. A read that races with a later write is seen in the other check,
// where the threads run in the opposite order.

enum class Style { plain, volatile_, atomic };

struct Access {
  const u8* address;
  size_t size;
  Style style;
  // The return addresses in the function that makes it, and in that function's caller.
  const void *code, *caller;
};

// A write that raced. It matters only if it changes the word, which is known once it has been made.
static struct {
  const u32* word;
  u32 before;
  Kind kind;
  Event event;
} last_write;

// The word of which this thread last made a plain read that raced.
static const void* racing_read;

// Whatever else was noted about this memory is only an effect of the race.
[[noreturn]] static void abandon_for_race() {
  launch.events[RACE] = launch.events[UNWRITTEN] = {};
  abandon_launch();
}

static void judge_last_write() {
  racing_read = nullptr;
  const u32* word = last_write.word;
  if (!word) return;
  last_write.word = nullptr;
  if (*word == last_write.before) return;
  launch.events[last_write.kind] = last_write.event;
  if (last_write.kind == WRONG) abandon_for_race();
}

static bool same_warp(const Write& write) {
  return write.block == block->rank + 1 && write.thread / 32 == thread->rank / 32;
}

// Errs towards yes: after a fence, the writer is trusted to signal, and the reader to wait.
static bool ordered_after(const Write& write) {
  if (write.block != block->rank + 1)
    return !write.block || launch.grid_synced > write.time ||
           launch.fenced[write.block - 1] > write.time;
  if (block->synced > write.time || write.thread == thread->rank) return true;
  const Thread& writer = block->threads[write.thread];
  return launch.grid_synced > write.time || warp_of(writer).fenced > write.time ||
         (same_warp(write) && writer.warp_synced > write.time && thread->warp_synced > write.time);
}

static const char* remedy(const Write& write) {
  return same_warp(write) ? "A warp does not run in lockstep: add __syncwarp() or __syncthreads()"
         : write.block == block->rank + 1
             ? "Add __syncthreads()"
             : "Blocks run in any order: add __threadfence() and a flag, or a second kernel";
}

__attribute__((format(printf, 3, 4))) static void describe_race(Event& event,
                                                                const Write& write,
                                                                const char* format, ...) {
  va_list values;
  va_start(values, format);
  describe(event, format, values);
  va_end(values);
  event.there[0] = uintptr_t(launch.entry) + int(write.code);
  event.there[1] = uintptr_t(launch.entry) + int(write.caller);
}

static Text writer_name(const Write& write) { return thread_name(write.thread, write.block - 1); }

__attribute__((cold)) static void read_races(const Region& region, const Access& access,
                                             const u32* word, const Write& write) {
  // Such as the last of several stores of one value, or the adding of zero.
  if (*word == write.before) return;
  const bool both_plain = access.style == Style::plain && write.plain;
  // Flags are volatile or atomic on purpose. Only within a warp does volatile suggest lockstep.
  if (!write.plain && access.style == Style::atomic) return;
  if (!both_plain && access.style == Style::volatile_ && !same_warp(write)) return;
  if (both_plain) racing_read = word;
  // Graph searches and the like race on global memory by design.
  const Kind kind = both_plain && region.space == SHARED ? WRONG : RACE;
  if (found(kind)) return;
  describe_race(launch.events[kind], write,
                "reads %s, which %s wrote{there} with no barrier between. %s",
                element_name(region, access.address, access.size).chars, writer_name(write).chars,
                remedy(write));
  if (kind == WRONG) abandon_for_race();
}

__attribute__((cold)) static void write_races(const Region& region, const Access& access,
                                              const u32* word, const Write& write) {
  if (access.style != Style::plain || last_write.word == word) return;
  const Kind kind = racing_read == word ? WRONG : RACE;
  if (found(kind)) return;
  judge_last_write();
  last_write.word = word;
  last_write.before = *word;
  last_write.kind = kind;
  describe_race(
      last_write.event, write,
      kind == WRONG
          ? "updates %s while %s does so too{there}, so one update can be lost. Use an atomic"
          : "overwrites %s, which %s wrote{there} with no barrier between",
      element_name(region, access.address, access.size).chars, writer_name(write).chars);
}

// Calls visit(word, its last write, a bit for each of its bytes that the access covers).
template <class Visit>
static void each_word(const Watched& region, const Access& access, Visit visit) {
  const uintptr_t start = uintptr_t(access.address), end = start + access.size;
  Write* write = region.writes + (start / 4 - uintptr_t(region.base) / 4);
  for (uintptr_t word = start & ~uintptr_t(3); word < end; word += 4, ++write) {
    u32 bytes = 15;
    if (word < start) bytes &= 15 << (start - word);
    if (word + 4 > end) bytes &= 15 >> (word + 4 - end);
    visit((const u32*)word, *write, bytes);
  }
}

static void watch_read(const Watched& region, const Access& access) {
  if (!region.writes) return;
  each_word(region, access, [&](const u32* word, const Write& write, u32 bytes) {
    if (region.space == SHARED && bytes & ~write.ever_written && !found(UNWRITTEN))
      note(UNWRITTEN, "reads %s before anything has written it",
           element_name(region, access.address, access.size).chars);
    if (bytes & write.bytes && !ordered_after(write)) read_races(region, access, word, write);
  });
}

static size_t word_count(const Region& region) { return region.size_bytes / 4 + 2; }

static void watch_write(Watched& region, const Access& access) {
  if (region.space == GLOBAL && access.style != Style::atomic) ++launch.progress;
  if (!region.writes) region.writes = (Write*)calloc(word_count(region), sizeof(Write));
  if (!region.writes)
    FAIL(TOO_LARGE, "writes %s, and there is no memory left to watch it", region.name);
  each_word(region, access, [&](const u32* word, Write& write, u32 bytes) {
    if (bytes & write.bytes && !ordered_after(write)) write_races(region, access, word, write);
    write.time = launch.now;
    write.block = block->rank + 1;
    write.thread = thread->rank;
    write.code = uintptr_t(access.code) - uintptr_t(launch.entry);
    write.caller = uintptr_t(access.caller) - uintptr_t(launch.entry);
    write.before = *word;
    write.bytes = bytes;
    write.ever_written |= bytes;
    write.plain = access.style == Style::plain;
  });
}
