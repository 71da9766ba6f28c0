// Putting what was seen into words.

struct Text {
  char chars[160];
};

__attribute__((format(printf, 1, 2))) static Text text(const char* format, ...) {
  Text result;
  va_list values;
  va_start(values, format);
  vsnprintf(result.chars, sizeof result.chars, format, values);
  va_end(values);
  return result;
}

static Text position(u32 rank, Dim3 size) {
  const Dim3 at = index_of(rank, size);
  return size.z > 1   ? text("(%u, %u, %u)", at.x, at.y, at.z)
         : size.y > 1 ? text("(%u, %u)", at.x, at.y)
                      : text("%u", at.x);
}

static Text thread_name(u32 thread_rank, u32 block_rank) {
  return text("thread %s of block %s", position(thread_rank, blockDim).chars,
              position(block_rank, gridDim).chars);
}

// A shared array's type is unknown, so it is indexed in elements of the size that was accessed.
static Text element_name(const Region& region, const u8* address, size_t size) {
  const long item_bytes = region.item_bytes ? region.item_bytes : size;
  const long index = floor(double(address - region.base) / item_bytes);
  return text("%s%s[%ld]", region.space == SHARED ? "shared " : "", region.name, index);
}

static void trace(uintptr_t (&frames)[FRAMES]) {
  void** frame = (void**)__builtin_frame_address(0);
  for (uintptr_t& code : frames) {
    code = on_own_stack(frame) ? uintptr_t(frame[1]) : 0;
    if (code) frame = (void**)frame[0];
  }
}

static bool found(Kind kind) { return launch.events[kind].text[0]; }

// Starts the sentence with the running thread.
static void describe(Event& event, const char* format, va_list values) {
  const int used = snprintf(event.text, sizeof event.text, "%s ",
                            thread_name(thread->rank, block->rank).chars);
  vsnprintf(event.text + used, sizeof event.text - used, format, values);
  trace(event.here);
}

// Only the first of each kind is kept.
__attribute__((cold, format(printf, 2, 3))) static void note(Kind kind, const char* format, ...) {
  if (found(kind)) return;
  va_list values;
  va_start(values, format);
  describe(launch.events[kind], format, values);
  va_end(values);
}

[[noreturn]] static void abandon_launch() {
  launch.failed = true;
  switch_to_scheduler();
  __builtin_unreachable();
}

#define FAIL(...) (note(__VA_ARGS__), abandon_launch())

void gpubench_trap(const char* what) { FAIL(CRASHED, "stops at %s", what); }

void gpubench_unsupported(const char* what) { FAIL(UNSUPPORTED, "uses %s", what); }
