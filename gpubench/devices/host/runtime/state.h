// The launch in progress.

extern "C" {
Dim3 threadIdx, blockIdx, blockDim, gridDim;
}

// Advances at every synchronisation, so that it can be told whether one came after a write.
using Time = u32;

enum class Collective : u8 { shuffle, fold, match };

struct Thread {
  void* context;
  u8* stack;
  Dim3 index;
  u16 rank;
  bool exited, stuck;
  Time warp_synced;
  u32 idle_polls, polls;
  u64 progress_seen;
  const void* last_polled;

  // What it brought to the barrier or warp collective that it waits at, and what it takes away.
  int line;
  Collective collective;
  u32 mask;
  int source_lane;
  Fold fold;
  u64 value, result;
};

// The masks have a bit for each lane.
struct Warp {
  u32 live, waiting, asking_who_is_active;
  Time fenced;
};

// The last write to a 4-byte word.
struct Write {
  Time time;
  u32 block;  // Its rank plus one, so that zeroed memory means no write.
  u32 code, caller;  // Those of its Access, as offsets from the entry function.
  u32 before;  // What the word held.
  u16 thread;
  u16 bytes : 4, ever_written : 4, plain : 1;
};

constexpr int MAX_THREADS = 1024;

struct ThreadList {
  u16 ranks[MAX_THREADS];
  int count;
  void push(int rank) { ranks[count++] = rank; }
  int pop() { return ranks[--count]; }
};

struct Block {
  u32 rank;
  int live, at_barrier, barrier_line, votes, barrier_result;
  int interruptions;
  bool interrupted, asked_who_is_active;
  Time synced;
  // `ready` is a stack, so that a warp runs as far ahead of the others as it can.
  ThreadList ready, paused;
  // Shared variables have one address, so their bytes wait here while another block runs.
  u8* saved_shared;
  Write* shared_writes;
  Warp warps[MAX_THREADS / 32];
  Thread threads[];
};

struct Watched : Region {
  Write* writes;
};

static struct Launch : Request {
  Watched* watched;
  int block_threads;
  u32 block_count, started;
  u64 live_threads, at_grid_barrier, grid_barriers;
  Time now, grid_synced;
  // For each block, its last device-wide fence.
  Time* fenced;
  // Counts what could end another thread's wait.
  u64 progress;
  bool failed;
} launch;

static Block* block;
static Thread* thread;

static u64 volume(Dim3 size) { return u64(size.x) * size.y * size.z; }

static Dim3 index_of(u32 rank, Dim3 size) {
  return {rank % size.x, rank / size.x % size.y, rank / size.x / size.y};
}

static Warp& warp_of(const Thread& member) { return block->warps[member.rank / 32]; }

// In the reversed check, blocks take turns at huge, hugely negative and zero.
static u8 poison_byte() {
  constexpr u8 extremes[] = {0x7b, 0xfb, 0};
  return launch.reversed ? extremes[block->rank % 3] : launch.poison;
}
