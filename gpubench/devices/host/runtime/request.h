// What Python passes to gpubench_launch, and what it gets back. Mirrored in abi.py.

struct Dim3 {
  u32 x, y, z;
};

enum Space : int { GLOBAL, SHARED, UNWATCHED };

// Memory that the kernel may use.
struct Region {
  const char* name;
  u8* base;
  size_t size_bytes;
  // 0 if unknown.
  int item_bytes;
  Space space;
};

// The first four end the launch. The rest may be harmless, and only explain a wrong answer.
enum Kind : int {
  WRONG,
  CRASHED,
  UNSUPPORTED,
  TOO_LARGE,
  OVERFLOW,
  UNWRITTEN,
  RACE,
  ABSENT_LANE,
  GPU_DEFINED,
  KINDS
};

constexpr int FRAMES = 12;

struct Event {
  // Empty if it did not happen. "{there}" stands for the source line of `there`.
  char text[512];
  // Return addresses, innermost first: of this event, and of the write that it races with.
  uintptr_t here[FRAMES];
  uintptr_t there[2];
};

struct Request {
  void (*entry)(void** arguments);
  void** arguments;
  Region* regions;
  Event* events;  // One for each Kind.
  int region_count;
  Dim3 grid, block;
  int sm_count, resident_blocks, stack_bytes;
  // Starts blocks and runs threads from the last to the first, and varies the poison.
  bool reversed;
  unsigned char poison;
};
