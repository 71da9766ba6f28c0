// Stands between a launcher and the CUDA runtime. The linker sends the launcher's calls of each
// function named in WRAP here, and `__real_` reaches the true one. So do this file's own calls.
#include <cuda_runtime_api.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csetjmp>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ext/stdio_sync_filebuf.h>
#include <iostream>
#include <map>
#include <string>
#include <vector>

extern "C" unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t);
extern "C" void __assert_fail(const char*, const char*, unsigned, const char*) noexcept;
#if CUDART_VERSION >= 13000
extern "C" cudaError_t __cudaGetKernel(cudaKernel_t*, const void* stub);
extern "C" cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t);
#endif
// The linker's marks around this library's code.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start[], __etext[];
// Runs the user's GPUBENCH_SETUP, if there is one.
extern "C" void gpubench_set_up();

// The first declaration makes a wrapper with the wrong parameters a compile error.
#define WRAP(name) \
  extern "C" decltype(name) __wrap_##name, __real_##name; \
  extern "C" auto __wrap_##name

// Its variables are told from the user's by this name.
namespace gpubench_layer {

// Calls the launcher. It returns the launcher's status, if that is an enum.
using Entry = int (*)(const char* const* values);

// As `_CallEnding` in loaded.py.
enum Ending { RETURNED, EXITED, ABORTED, RETURNED_STATUS, LEFT_ERROR, NOT_CAPTURED };

cudaStream_t timer_stream;
// Set for a launcher that has streams of its own, or memory that the host can see. It keeps the
// true default stream, and its waits.
bool as_written;
// What the latest call did that a graph cannot repeat.
bool needs_host, copied_with_host;
// Whether kernels can use ordinary host memory, as on a GH200 or with Linux's HMM, and whether
// the latest call gave one an address there.
bool kernels_reach_host, passed_host_address;
// From this instance of the library to the one whose kernels it launches. See loaded.py.
std::ptrdiff_t to_kernel_owner;
// For cuBLAS on the timer's stream. All the launchers of a process share one.
void** workspace;

// Device memory by address, and what the launcher has freed by size. A graph goes on using memory
// after the launcher has freed it. The file's own globals may allocate, so these must outlive them.
[[gnu::init_priority(101)]] std::map<void*, size_t> in_use;
[[gnu::init_priority(101)]] std::multimap<size_t, void*> spare;
// What else must be destroyed when the row is done, with the function that does so.
[[gnu::init_priority(101)]] std::map<void*, void (*)(void*)> held;
// What the latest call has allocated, less what it has freed, and the most that this has been.
long long allocated_bytes, peak_bytes;
// What a framework's entry code has made of the launcher's result.
std::vector<void*> results;

thread_local std::jmp_buf* way_out;
int code;
char* printed;
size_t printed_bytes;

cudaStream_t ours(cudaStream_t stream) {
  bool is_default = !stream || stream == cudaStreamLegacy || stream == cudaStreamPerThread;
  needs_host |= is_default && as_written;
  return is_default && !as_written ? timer_stream : stream;
}

// With all work on one stream, a wait changes nothing until the host can see a result.
bool must_wait() {
  bool must = as_written || copied_with_host || passed_host_address;
  needs_host |= must;
  return must;
}

bool on_device(const void* address) {
  cudaPointerAttributes about;
  return cudaPointerGetAttributes(&about, address) == cudaSuccess &&
         about.type == cudaMemoryTypeDevice;
}

bool in_ordinary_host_memory(uintptr_t address) {
  cudaPointerAttributes about;
  if (cudaPointerGetAttributes(&about, (void*)address) != cudaSuccess) return false;
  if (about.type != cudaMemoryTypeUnregistered) return false;
  // MADV_POPULATE_READ, which older headers lack. It fails unless the host can read the page.
  constexpr int populate_read = 22;
  return madvise((void*)(address - address % getpagesize()), 1, populate_read) == 0;
}

// Notes whether any argument holds a host address, in a struct too. The kernel may write there,
// so the host could see a result with no copy.
void note_host_addresses(const void* kernel, void** values) {
  if (!kernels_reach_host || passed_host_address) return;
#if CUDART_VERSION >= 12040
  // Asking past the last parameter sets the last error, which must not hide one of the launcher's.
  if (cudaPeekAtLastError()) return;
  std::vector<size_t> sizes;
  size_t offset, size;
  while (!cudaFuncGetParamInfo(kernel, sizes.size(), &offset, &size)) sizes.push_back(size);
  // With any other error, as from an old driver, we do not know the arguments.
  passed_host_address = cudaGetLastError() != cudaErrorInvalidValue;
  for (size_t index = 0; index < sizes.size(); index++) {
    uintptr_t word;
    for (size_t at = 0; at + sizeof word <= sizes[index]; at += sizeof word) {
      std::memcpy(&word, (char*)values[index] + at, sizeof word);
      if (word && in_ordinary_host_memory(word)) passed_host_address = true;
    }
  }
#else
  passed_host_address = true;
#endif
}

const void* owners_kernel(const void* stub) {
  bool is_in_this_library = __ehdr_start <= stub && stub < __etext;
  return is_in_this_library ? (const char*)stub + to_kernel_owner : stub;
}

bool capturing() {
  auto status = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(timer_stream, &status);
  return status != cudaStreamCaptureStatusNone;
}

// exit() is declared never to throw, so an exception could not pass through its caller.
void leave(Ending ending, int status) {
  code = status;
  if (way_out) std::longjmp(*way_out, ending);
}

Ending guarded_call(Entry entry, const char* const* values) {
  std::jmp_buf here;
  way_out = &here;
  switch (setjmp(here)) {
    case EXITED: return EXITED;
    case ABORTED: return ABORTED;
  }
  try {
    // A static's initialiser would stay locked if the set-up called exit().
    static bool is_set_up;
    if (!is_set_up) {
      gpubench_set_up();
      is_set_up = true;
      needs_host = copied_with_host = passed_host_address = false;
    }
    allocated_bytes = peak_bytes = 0;
    if ((code = entry(values))) return RETURNED_STATUS;
  } catch (const std::exception& error) {
    // PyTorch follows its message with a long backtrace.
    std::string message = error.what();
    message = message.substr(0, message.find("\nException raised from"));
    std::printf("uncaught exception: %s\n", message.c_str());
    return ABORTED;
  } catch (...) {
    std::puts("uncaught exception");
    return ABORTED;
  }
  return (code = cudaGetLastError()) ? LEFT_ERROR : RETURNED;
}

// Keeps what is printed while it lives. Unlike a redirection of files, that takes no system call.
class Listener {
  static FILE* log() {
    static FILE* file = open_memstream(&printed, &printed_bytes);
    return file;
  }
  __gnu_cxx::stdio_sync_filebuf<char> buffer{log()};
  FILE *out = stdout, *err = stderr;
  std::streambuf *cout = std::cout.rdbuf(&buffer), *cerr = std::cerr.rdbuf(&buffer);

 public:
  Listener() { std::rewind(stdout = stderr = log()); }
  ~Listener() {
    std::fflush(log());
    stdout = out, stderr = err;
    std::cout.rdbuf(cout), std::cerr.rdbuf(cerr);
  }
};

}  // namespace gpubench_layer

using namespace gpubench_layer;

// What loaded.py calls.

extern "C" void gpubench_runtime_start(cudaStream_t stream, bool keep_as_written,
                                       std::ptrdiff_t kernel_owner_offset, void** shared_workspace) {
  timer_stream = stream;
  as_written = keep_as_written;
  to_kernel_owner = kernel_owner_offset;
  workspace = shared_workspace;
  int device = 0, reaches_host = 0;
  cudaGetDevice(&device);
  cudaDeviceGetAttribute(&reaches_host, cudaDevAttrPageableMemoryAccess, device);
  kernels_reach_host = reaches_host;
}

extern "C" int gpubench_runtime_run(Entry entry, const char* const* values) {
  if (needs_host && capturing()) return NOT_CAPTURED;
  needs_host = copied_with_host = passed_host_address = false;
  // Launchers share the runtime, and so its last error.
  cudaGetLastError();
  Listener listener;
  Ending ending = guarded_call(entry, values);
  way_out = nullptr;
  return needs_host && capturing() ? NOT_CAPTURED : ending;
}

extern "C" int gpubench_runtime_code() { return code; }
extern "C" const char* gpubench_runtime_error() { return cudaGetErrorString(cudaError_t(code)); }
extern "C" size_t gpubench_runtime_allocations() { return in_use.size(); }
extern "C" size_t gpubench_runtime_peak_bytes() { return peak_bytes; }

extern "C" void* gpubench_runtime_take_result() {
  if (results.empty()) return nullptr;
  void* first = results.front();
  results.erase(results.begin());
  return first;
}

extern "C" const char* gpubench_runtime_printed() {
  static std::string text;
  return (text = printed ? std::string(printed, printed_bytes) : "").c_str();
}

extern "C" decltype(cudaFree) __real_cudaFree;
extern "C" void gpubench_runtime_release_spare() {
  for (auto& block : spare) __real_cudaFree(block.second);
  spare.clear();
}

// The launcher is never called again. Its destructors may still free these blocks, in vain.
extern "C" void gpubench_runtime_release_all() {
  gpubench_runtime_release_spare();
  for (auto& block : in_use) __real_cudaFree(block.first);
  for (auto& object : held) object.second(object.first);
  held.clear();
}

// Ending the process

WRAP(exit)(int status) noexcept -> void { leave(EXITED, status), __real_exit(status); }
WRAP(abort)() noexcept -> void { leave(ABORTED, 0), __real_abort(); }

WRAP(__assert_fail)(const char* what, const char* file, unsigned line, const char*) noexcept
    -> void {
  std::fprintf(stderr, "%s:%u: assert(%s) failed\n", file, line, what);
  abort();
}

// Waiting

WRAP(cudaDeviceSynchronize)() -> cudaError_t {
  return must_wait() ? __real_cudaDeviceSynchronize() : cudaSuccess;
}

WRAP(cudaStreamSynchronize)(cudaStream_t stream) -> cudaError_t {
  return must_wait() ? __real_cudaStreamSynchronize(ours(stream)) : cudaSuccess;
}

WRAP(cudaEventSynchronize)(cudaEvent_t event) -> cudaError_t {
  return must_wait() ? __real_cudaEventSynchronize(event) : cudaSuccess;
}

// Queueing work. Whatever is not wrapped goes to the true default stream, which stays in order
// with the timer's but cannot be captured.

// The job has leased one card, which need not be the first.
WRAP(cudaSetDevice)(int) -> cudaError_t { return cudaSuccess; }

// Error-checking macros often call this before exit(). It would destroy the job's own arrays.
WRAP(cudaDeviceReset)() -> cudaError_t { return cudaSuccess; }

// The first half of `<<<...>>>`.
WRAP(__cudaPushCallConfiguration)(dim3 grid, dim3 block, size_t shared, cudaStream_t stream)
    -> unsigned {
  return __real___cudaPushCallConfiguration(grid, block, shared, ours(stream));
}

#if CUDART_VERSION >= 13000
// The second half, from CUDA 13 on.
WRAP(__cudaGetKernel)(cudaKernel_t* kernel, const void* stub) -> cudaError_t {
  return __real___cudaGetKernel(kernel, owners_kernel(stub));
}

WRAP(__cudaLaunchKernel)(cudaKernel_t kernel, dim3 grid, dim3 block, void** values, size_t shared,
                         cudaStream_t stream) -> cudaError_t {
  note_host_addresses(kernel, values);
  return __real___cudaLaunchKernel(kernel, grid, block, values, shared, stream);
}
#endif

WRAP(cudaLaunchKernel)(const void* kernel, dim3 grid, dim3 block, void** values, size_t shared,
                       cudaStream_t stream) -> cudaError_t {
  kernel = owners_kernel(kernel);
  note_host_addresses(kernel, values);
  return __real_cudaLaunchKernel(kernel, grid, block, values, shared, ours(stream));
}

WRAP(cudaLaunchCooperativeKernel)(const void* kernel, dim3 grid, dim3 block, void** values,
                                  size_t shared, cudaStream_t stream) -> cudaError_t {
  kernel = owners_kernel(kernel);
  note_host_addresses(kernel, values);
  return __real_cudaLaunchCooperativeKernel(kernel, grid, block, values, shared, ours(stream));
}

WRAP(cudaLaunchKernelExC)(const cudaLaunchConfig_t* given, const void* kernel, void** values)
    -> cudaError_t {
  cudaLaunchConfig_t config = *given;
  config.stream = ours(config.stream);
  kernel = owners_kernel(kernel);
  note_host_addresses(kernel, values);
  return __real_cudaLaunchKernelExC(&config, kernel, values);
}

WRAP(cudaEventRecord)(cudaEvent_t event, cudaStream_t stream) -> cudaError_t {
  return __real_cudaEventRecord(event, ours(stream));
}

WRAP(cudaStreamWaitEvent)(cudaStream_t stream, cudaEvent_t event, unsigned flags) -> cudaError_t {
  return __real_cudaStreamWaitEvent(ours(stream), event, flags);
}

WRAP(cudaMemsetAsync)(void* to, int byte, size_t bytes, cudaStream_t stream) -> cudaError_t {
  return __real_cudaMemsetAsync(to, byte, bytes, ours(stream));
}

WRAP(cudaMemset)(void* to, int byte, size_t bytes) -> cudaError_t {
  if (!as_written) return cudaMemsetAsync(to, byte, bytes, nullptr);
  needs_host = true;
  return __real_cudaMemset(to, byte, bytes);
}

// The direction is found from the addresses: the launcher's arrays are on the device, even if it
// was written for the host's. A graph must not keep an address on the host, such as a local's.
WRAP(cudaMemcpyAsync)(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t stream)
    -> cudaError_t {
  if (!bytes) return cudaSuccess;
  if (!on_device(to) || !on_device(from)) needs_host = copied_with_host = true;
  return __real_cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, ours(stream));
}

WRAP(cudaMemcpy)(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) -> cudaError_t {
  cudaError_t error = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return error || !copied_with_host ? error : cudaStreamSynchronize(nullptr);
}

WRAP(cudaMemcpyToSymbolAsync)(const void* symbol, const void* from, size_t bytes, size_t offset,
                              cudaMemcpyKind, cudaStream_t stream) -> cudaError_t {
  if (!on_device(from)) needs_host = copied_with_host = true;
  return __real_cudaMemcpyToSymbolAsync(symbol, from, bytes, offset, cudaMemcpyDefault,
                                        ours(stream));
}

WRAP(cudaMemcpyToSymbol)(const void* symbol, const void* from, size_t bytes, size_t offset,
                         cudaMemcpyKind kind) -> cudaError_t {
  cudaError_t error = cudaMemcpyToSymbolAsync(symbol, from, bytes, offset, kind, nullptr);
  return error || !copied_with_host ? error : cudaStreamSynchronize(nullptr);
}

// Memory

WRAP(cudaMalloc)(void** address, size_t bytes) -> cudaError_t {
  if (auto block = spare.find(bytes); block != spare.end()) {
    *address = block->second;
    spare.erase(block);
  } else if (cudaError_t error = __real_cudaMalloc(address, bytes)) {
    return error;
  }
  if (*address) in_use[*address] = bytes;
  allocated_bytes += bytes;
  peak_bytes = std::max(peak_bytes, allocated_bytes);
  return cudaSuccess;
}

WRAP(cudaFree)(void* address) -> cudaError_t {
  if (!address) return cudaSuccess;
  auto block = in_use.find(address);
  if (block == in_use.end()) return needs_host = true, __real_cudaFree(address);
  spare.emplace(block->second, address);
  allocated_bytes -= block->second;
  in_use.erase(block);
  // The true one waits too.
  return cudaDeviceSynchronize();
}

// A graph that allocates can have only one instance at a time, and the timer needs two.
WRAP(cudaMallocAsync)(void** address, size_t bytes, cudaStream_t stream) -> cudaError_t {
  if (!as_written) return cudaMalloc(address, bytes);
  needs_host = true;
  return __real_cudaMallocAsync(address, bytes, stream);
}

WRAP(cudaFreeAsync)(void* address, cudaStream_t stream) -> cudaError_t {
  if (!as_written || in_use.count(address)) return cudaFree(address);
  needs_host = true;
  return __real_cudaFreeAsync(address, stream);
}

// For a framework's entry code.

extern "C" void gpubench_add_result(void* result) { results.push_back(result); }

// For launcher_cublas.h.

extern "C" cudaStream_t gpubench_stream(cudaStream_t stream) { return ours(stream); }

// Null unless the stream is the timer's.
extern "C" void* gpubench_workspace(cudaStream_t stream, size_t bytes) {
  if (stream != timer_stream) return nullptr;
  if (!*workspace) __real_cudaMalloc(workspace, bytes);
  return *workspace;
}

extern "C" void gpubench_hold(void* object, void (*destroy)(void*)) { held[object] = destroy; }
extern "C" bool gpubench_is_held(void* object) { return held.count(object); }
extern "C" void gpubench_let_go(void* object) { held.erase(object); }
