// gpubench's own kernels: what the checks and the timer do on a GPU.
using Count = unsigned long long;

#define EACH(i, n) \
  for (Count i = blockIdx.x * Count(blockDim.x) + threadIdx.x; i < (n); i += Count(gridDim.x) * blockDim.x)

// The order of `_KINDS` in tools.py.
enum Kind { U8, U16, U32, U64, F16, BF16, F32, F64 };

__device__ Count bits_at(const void* data, Count i, int kind) {
  if (kind == U8) return static_cast<const unsigned char*>(data)[i];
  if (kind == U16 || kind == F16 || kind == BF16) return static_cast<const unsigned short*>(data)[i];
  if (kind == U32 || kind == F32) return static_cast<const unsigned*>(data)[i];
  return static_cast<const Count*>(data)[i];
}

__device__ double as_double(Count bits, int kind) {
  if (kind == F64) return __longlong_as_double(bits);
  if (kind != F16) return __uint_as_float(kind == BF16 ? bits << 16 : bits);
  double value;  // In PTX, because cuda_fp16.h is slow to compile.
  asm("cvt.f64.f16 %0, %1;" : "=d"(value) : "h"((unsigned short)bits));
  return value;
}

__device__ double double_at(const void* data, Count i, int kind) {
  return as_double(bits_at(data, i, kind), kind);
}

// Rounds to the nearest value of that kind of float.
__device__ void store(void* data, Count i, int kind, double value) {
  if (kind == F64) {
    static_cast<double*>(data)[i] = value;
  } else if (kind == F32) {
    static_cast<float*>(data)[i] = value;
  } else if (kind == F16) {
    unsigned short bits;
    asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(value));
    static_cast<unsigned short*>(data)[i] = bits;
  } else {
    const unsigned bits = __float_as_uint(value);
    const unsigned rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    static_cast<unsigned short*>(data)[i] = isnan(value) ? 0x7FFF : rounded;
  }
}

__device__ void add_atomically(Count* total, Count value) { atomicAdd(total, value); }

__device__ void add_atomically(double* total, double value) {
#if __CUDA_ARCH__ >= 600
  atomicAdd(total, value);
#else
  // Maxwell has no atomicAdd for doubles.
  Count* bits = reinterpret_cast<Count*>(total);
  Count expected, seen = *bits;
  do {
    expected = seen;
    seen = atomicCAS(bits, expected, __double_as_longlong(__longlong_as_double(expected) + value));
  } while (seen != expected);
#endif
}

template <class T>
__device__ void add_up(T* total, T mine) {
  for (int step = 16; step; step /= 2) mine += __shfl_down_sync(~0u, mine, step);
  if (threadIdx.x % 32 == 0 && mine) add_atomically(total, mine);
}

// The rule of devices/arrays.py. Without `got`, every element has the bits `fixed`.
// result[1] is the complement of the first bad index, so that both results start at zero.
extern "C" __global__ void gpubench_compare(const void* got, Count fixed, const void* want, Count n,
                                            int kind, int got_kind, Count sign, double rtol,
                                            double atol, Count* result) {
  Count count = 0, first = 0;
  EACH(i, n) {
    const Count a = got ? bits_at(got, i, got_kind) : fixed, b = bits_at(want, i, kind);
    bool same = a == b && kind == got_kind;
    if (!same && kind >= F16) {
      const double x = as_double(a, got_kind), y = as_double(b, kind);
      const bool near = isfinite(y) && fabs(x - y) <= rtol * fabs(y) + atol;
      same = near || x == y || (isnan(x) && isnan(y));
    } else if (!same) {
      // With their sign bits flipped, signed integers are ordered as unsigned ones are.
      const Count x = a ^ sign, y = b ^ sign;
      same = max(x, y) - min(x, y) <= rtol * (max(y, sign) - min(y, sign)) + atol;
    }
    if (!same && count++ == 0) first = ~i;
  }
  if (count) atomicMax(result + 1, first);
  add_up(result, count);
}

extern "C" __global__ void gpubench_exponents(const void* data, Count n, int kind, Count* counts) {
  constexpr int NOT_FINITE = 2047;
  __shared__ unsigned own[NOT_FINITE + 1];
  for (int e = threadIdx.x; e <= NOT_FINITE; e += blockDim.x) own[e] = 0;
  __syncthreads();
  EACH(i, n) atomicAdd(own + (__double2hiint(as_double(bits_at(data, i, kind), kind)) >> 20 & NOT_FINITE), 1);
  __syncthreads();
  for (int e = threadIdx.x; e < NOT_FINITE; e += blockDim.x)
    if (own[e]) atomicAdd(counts + e, Count(own[e]));
}

// How many values are below 2 after scaling, and the sum of their squares.
extern "C" __global__ void gpubench_squares(const void* data, Count n, int kind, double scale,
                                            Count* result) {
  Count count = 0;
  double sum = 0;
  EACH(i, n) {
    const double x = as_double(bits_at(data, i, kind), kind) * scale;
    if (fabs(x) < 2) ++count, sum += x * x;
  }
  add_up(result, count);
  add_up(reinterpret_cast<double*>(result + 1), sum);
}

// Doubles that are not negative are ordered as their bits are.
__device__ void keep_largest(Count* largest, double mine) {
  for (int step = 16; step; step /= 2) mine = fmax(mine, __shfl_down_sync(~0u, mine, step));
  if (threadIdx.x % 32 == 0) atomicMax(largest, Count(__double_as_longlong(mine)));
}

// The rule of `errors` in devices/arrays.py. The results are a count, and then for the errors and
// for the answers, the sum of the squares and the largest.
extern "C" __global__ void gpubench_errors(const void* got, int got_kind, const void* want, Count n,
                                           int kind, double scale, Count* result) {
  Count count = 0;
  double miss_squares = 0, largest_miss = 0, squares = 0, largest = 0;
  EACH(i, n) {
    const double y = double_at(want, i, kind) * scale;
    if (!(fabs(y) < 2)) continue;
    double miss = fabs(double_at(got, i, got_kind) * scale - y);
    if (isnan(miss)) miss = __longlong_as_double(0x7FF0000000000000ll);
    ++count;
    miss_squares += miss * miss, largest_miss = fmax(largest_miss, miss);
    squares += y * y, largest = fmax(largest, fabs(y));
  }
  add_up(result, count);
  add_up(reinterpret_cast<double*>(result + 1), miss_squares);
  keep_largest(result + 2, largest_miss);
  add_up(reinterpret_cast<double*>(result + 3), squares);
  keep_largest(result + 4, largest);
}

extern "C" __global__ void gpubench_convert(void* target, int target_kind, const void* data, Count n,
                                            int kind) {
  EACH(i, n) store(target, i, target_kind, double_at(data, i, kind));
}

// The next number from 0 to 1 of the SplitMix64 generator.
__device__ double uniform(Count& state) {
  Count z = state += 0x9E3779B97F4A7C15ull;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9ull;
  z = (z ^ z >> 27) * 0x94D049BB133111EBull;
  return ((z ^ z >> 31) >> 11) * (1.0 / (1ull << 53));
}

// The rule of `varied` in devices/arrays.py.
extern "C" __global__ void gpubench_vary(void* target, const void* data, Count n, int kind,
                                         Count seed, double unit, double low, double high,
                                         double flips, double noise) {
  EACH(i, n) {
    Count state = seed + 3 * i * 0x9E3779B97F4A7C15ull;
    const double old = double_at(data, i, kind), size = uniform(state);
    double value = old * (low + (high - low) * size);
    if (uniform(state) < 0.5 && flips) value = -value;
    value += noise * (2 * uniform(state) - 1);
    store(target, i, kind, fabs(old) < 2 * unit ? value : old);
  }
}

extern "C" __global__ void gpubench_digest(const void* data, Count n, int kind, Count* result) {
  Count sum = 0;
  EACH(i, n) {
    const Count mixed = (bits_at(data, i, kind) + 1 + i * 0x9E3779B97F4A7C15ull) * 0xBF58476D1CE4E5B9ull;
    sum += mixed ^ mixed >> 29;
  }
  add_up(result, sum);
}

// Block row y writes copy y. Both arrays are aligned to 16 bytes, and so is the stride.
extern "C" __global__ void gpubench_repeat(char* target, const char* pattern, Count bytes, Count stride) {
  target += blockIdx.y * stride;
  EACH(i, bytes / 16) reinterpret_cast<uint4*>(target)[i] = reinterpret_cast<const uint4*>(pattern)[i];
  EACH(i, bytes % 16) target[bytes - 1 - i] = pattern[bytes - 1 - i];
}

// Leaves rubbish in shared memory, for a kernel that forgets to clear it.
extern "C" __global__ void gpubench_poison_shared(unsigned word, int words) {
  extern __shared__ unsigned shared[];
  for (int i = threadIdx.x; i < words; i += blockDim.x) static_cast<volatile unsigned*>(shared)[i] = word;
}

// Reading leaves clean lines. After a write, the timed kernel would pay to flush them.
extern "C" __global__ void gpubench_evict(uint4* zeros, Count n) {
  unsigned any = 0;
  EACH(i, n) {
    const uint4 v = zeros[i];
    any |= v.x | v.y | v.z | v.w;
  }
  if (any) zeros->x = 0;
}

// As gpubench_evict, but it writes so many of every 256 pieces, which are spread by a hash.
extern "C" __global__ void gpubench_evict_dirty(uint4* zeros, Count n, unsigned written) {
  unsigned any = 0;
  EACH(i, n) {
    if (unsigned(i / 256) * 0x9E3779B1u >> 24 < written) {
      zeros[i] = uint4{};
    } else {
      const uint4 v = zeros[i];
      any |= v.x | v.y | v.z | v.w;
    }
  }
  if (any) zeros->x = 0;
}

// Lines that a hint or a window keeps in L2 give way only to others that are kept. So this keeps
// all of `zeros`, and gpubench_let_go then makes those lines ordinary. cuCtxResetPersistingL2Cache
// would do both, but it leaves every later graph slower, by up to 0.4 µs a kernel on an H100.
extern "C" __global__ void gpubench_keep(uint4* zeros, Count n) {
#if __CUDA_ARCH__ >= 800
  Count policy;
  asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
  unsigned any = 0;
  EACH(i, n) {
    uint4 v;
    asm volatile("ld.global.L2::cache_hint.v4.u32 {%0, %1, %2, %3}, [%4], %5;"
                 : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w)
                 : "l"(zeros + i), "l"(policy));
    any |= v.x | v.y | v.z | v.w;
  }
  if (any) zeros->x = 0;
#endif
}

extern "C" __global__ void gpubench_let_go(char* zeros, Count lines) {
#if __CUDA_ARCH__ >= 800
  EACH(i, lines) asm volatile("applypriority.global.L2::evict_normal [%0], 128;" ::"l"(zeros + 128 * i) : "memory");
#endif
}

// Blocks the stream for so long, or until the host releases this hold's number.
extern "C" __global__ void gpubench_hold(Count ns, const volatile Count* released, Count number) {
  Count start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < ns && !(number && *released == number));
}

// The global timer may tick only once a microsecond.
extern "C" __global__ void gpubench_spin_cycles(Count cycles) {
  Count start = clock64();
  while (clock64() - start < cycles) {}
}

extern "C" __global__ void gpubench_empty() {}
