// Every load and store of a kernel comes here just before it is made.

// An access this near to an array is taken to be meant for it.
constexpr size_t NEAR_BYTES = 32 << 10;
// Less than this is not enough for the runtime's own calls.
constexpr size_t SPARE_STACK_BYTES = 24 << 10;

alignas(1024) u8 gpubench_dynamic_shared[228 << 10];

static size_t distance(const Region& region, const u8* address) {
  const u8* end = region.base + region.size_bytes;
  return address < region.base ? region.base - address : address < end ? 0 : address - end + 1;
}

static const Region* region_near(const u8* address) {
  const Region* best = nullptr;
  for (const Watched* region = launch.watched; region < launch.watched + launch.region_count;
       ++region)
    if (region->space != UNWATCHED &&
        distance(*region, address) < (best ? distance(*best, address) : NEAR_BYTES))
      best = region;
  return best;
}

[[noreturn]] __attribute__((cold)) static void out_of_bounds(const Access& access,
                                                             const char* verb) {
  const Region* region = region_near(access.address);
  if (!region)
    FAIL(CRASHED, "%s address 0x%zx, which is far from any array", verb, size_t(access.address));
  if (region->space == SHARED && !region->size_bytes)
    FAIL(WRONG, "%s dynamic shared memory, and its launch has none. Set `shared` to its bytes",
         verb);
  const size_t item_bytes = region->item_bytes ? region->item_bytes : access.size;
  const bool before = access.address < region->base;
  // A vector may start inside the array: name its first element that is outside.
  const u8* end = region->base + region->size_bytes;
  const u8* outside = before || access.address > end ? access.address : end;
  FAIL(WRONG, "%s %s, %s of its %zu elements", verb,
       element_name(*region, outside, access.size).chars,
       before ? "before the start" : "past the end", region->size_bytes / item_bytes);
}

[[noreturn]] __attribute__((cold)) static void misaligned(const u8* address, size_t alignment,
                                                          const char* what) {
  const Region* region = region_near(address);
  const Text place = region ? text("byte %td of %s%s", address - region->base,
                                   region->space == SHARED ? "shared " : "", region->name)
                            : text("address 0x%zx", size_t(address));
  FAIL(CRASHED, "makes a misaligned access: %s at %s needs a multiple of %zu bytes", what,
       place.chars, alignment);
}

// Null for memory that only this thread can change.
static Watched* region_of(const Access& access, const char* verb) {
  // Initialisers run as a library is loaded, outside any launch.
  if (!thread) return nullptr;
  if ((u8*)__builtin_frame_address(0) < thread->stack + SPARE_STACK_BYTES)
    FAIL(UNSUPPORTED, "uses more stack than the CPU check gives it");
  if (on_own_stack(access.address)) return nullptr;
  for (Watched* region = launch.watched; region < launch.watched + launch.region_count; ++region) {
    const size_t offset = access.address - region->base;
    if (offset < region->size_bytes && access.size <= region->size_bytes - offset)
      return region->space == UNWATCHED ? nullptr : region;
  }
  const Dim3* built_ins[] = {&threadIdx, &blockIdx, &blockDim, &gridDim};
  for (const Dim3* variable : built_ins)
    if (size_t(access.address - (const u8*)variable) < sizeof(Dim3)) return nullptr;
  out_of_bounds(access, verb);
}

static void load(const Access& access) {
  Watched* region = region_of(access, "reads");
  if (!region) return;
  if (access.style == Style::volatile_) poll(access.address);
  watch_read(*region, access);
}

static void store(const Access& access) {
  Watched* region = region_of(access, access.style == Style::atomic ? "updates" : "writes");
  if (!region) return;
  if (access.style == Style::volatile_) split_update(access.address);
  if (access.style != Style::plain && region->space == GLOBAL) interrupt_block();
  if (access.style == Style::atomic) watch_read(*region, access);
  watch_write(*region, access);
}

// A frame starts with the address of its caller's frame, and then has its own return address.
#define CALLERS_RETURN_ADDRESS (*(void***)__builtin_frame_address(0))[1]
#define ACCESS(address, size, style)                                           \
  { (const u8*)address, size_t(size), Style::style, __builtin_return_address(0), \
    CALLERS_RETURN_ADDRESS }

void gpubench_volatile(const void* address, int size, int alignment, bool writes) {
  if (uintptr_t(address) % alignment)
    misaligned((const u8*)address, alignment, writes ? "a store" : "a load");
  (writes ? store : load)(ACCESS(address, size, volatile_));
}

void gpubench_before_atomic(const void* address, int size) {
  if (uintptr_t(address) % size) misaligned((const u8*)address, size, "an atomic");
  store(ACCESS(address, size, atomic));
}

void gpubench_after_atomic(const void* address, bool changed) {
  if (changed) ++launch.progress;
  else poll(address);
}

void* gpubench_memcpy(void* target, const void* source, size_t size) {
  if (size) load(ACCESS(source, size, plain)), store(ACCESS(target, size, plain));
  return memmove(target, source, size);
}

void* gpubench_memset(void* target, int byte, size_t size) {
  if (size) store(ACCESS(target, size, plain));
  return memset(target, byte, size);
}

// The names are those that GCC and Clang call.
#define HOOKS(prefix, size, style)                                              \
  void __tsan_##prefix##read##size(void* at) { load(ACCESS(at, size, style)); } \
  void __tsan_##prefix##write##size(void* at) { store(ACCESS(at, size, style)); }
#define HOOKS_OF_SIZE(size)         \
  HOOKS(, size, plain)              \
  HOOKS(unaligned_, size, plain)    \
  HOOKS(volatile_, size, volatile_) \
  HOOKS(unaligned_volatile_, size, volatile_)
#define COPY_HOOKS(prefix)                                                                     \
  void* prefix##memcpy(void*, const void*, size_t) __attribute__((alias("gpubench_memcpy")));  \
  void* prefix##memmove(void*, const void*, size_t) __attribute__((alias("gpubench_memcpy"))); \
  void* prefix##memset(void*, int, size_t) __attribute__((alias("gpubench_memset")));

extern "C" {
HOOKS_OF_SIZE(1)
HOOKS_OF_SIZE(2)
HOOKS_OF_SIZE(4)
HOOKS_OF_SIZE(8)
HOOKS_OF_SIZE(16)
void __tsan_read_range(void* at, size_t size) { load(ACCESS(at, size, plain)); }
void __tsan_write_range(void* at, size_t size) { store(ACCESS(at, size, plain)); }
COPY_HOOKS(__tsan_)
COPY_HOOKS(__wrap_)
void __tsan_vptr_update(void*, void*) {}
void __tsan_vptr_read(void*) {}
void __tsan_init() {}
}
