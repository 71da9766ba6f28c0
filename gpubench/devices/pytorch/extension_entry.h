// Comes after a PyTorch extension's source, whose macros are still in force: hence the long names.
// It teaches launcher_entry.h to pass tensors in and to hand them back. See extensions.py.
#include <ATen/DLConvertor.h>
#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>
#include <vector>

// In launcher_runtime.h.
extern "C" void gpubench_add_result(void* gpubench_result);

namespace gpubench_entry {

// The bytes are the address of a Python tensor's implementation, or null.
inline at::Tensor gpubench_tensor_at(const char* gpubench_bytes) {
  c10::TensorImpl* gpubench_address;
  std::memcpy(&gpubench_address, gpubench_bytes, sizeof gpubench_address);
  if (!gpubench_address) return at::Tensor();
  return at::Tensor(
      c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(gpubench_address));
}

template <> struct Unpacked<at::Tensor> {
  static constexpr bool gpubench_is_possible = true;
  at::Tensor gpubench_tensor;
  explicit Unpacked(const char* gpubench_bytes)
      : gpubench_tensor(gpubench_tensor_at(gpubench_bytes)) {}
  at::Tensor& gpubench_value() { return gpubench_tensor; }
};

// Some extensions take an optional<const Tensor>.
template <class gpubench_type>
struct Unpacked<std::optional<gpubench_type>,
                std::enable_if_t<std::is_same_v<Plain<gpubench_type>, at::Tensor>>> {
  static constexpr bool gpubench_is_possible = true;
  std::optional<gpubench_type> gpubench_tensor;
  explicit Unpacked(const char* gpubench_bytes) {
    at::Tensor gpubench_given = gpubench_tensor_at(gpubench_bytes);
    if (gpubench_given.defined()) gpubench_tensor.emplace(gpubench_given);
  }
  std::optional<gpubench_type>& gpubench_value() { return gpubench_tensor; }
};

template <> struct Returned<at::Tensor> {
  static int gpubench_take(const at::Tensor& gpubench_tensor) {
    if (gpubench_tensor.defined()) gpubench_add_result(at::toDLPack(gpubench_tensor));
    return 0;
  }
};

template <> struct Returned<std::optional<at::Tensor>> {
  static int gpubench_take(const std::optional<at::Tensor>& gpubench_tensor) {
    return gpubench_tensor ? Returned<at::Tensor>::gpubench_take(*gpubench_tensor) : 0;
  }
};

template <> struct Returned<std::vector<at::Tensor>> {
  static int gpubench_take(const std::vector<at::Tensor>& gpubench_tensors) {
    for (auto& gpubench_each : gpubench_tensors) Returned<at::Tensor>::gpubench_take(gpubench_each);
    return 0;
  }
};

template <class... gpubench_types> struct Returned<std::tuple<gpubench_types...>> {
  static int gpubench_take(const std::tuple<gpubench_types...>& gpubench_tuple) {
    auto gpubench_take_all = [](const gpubench_types&... gpubench_parts) {
      (Returned<Plain<gpubench_types>>::gpubench_take(gpubench_parts), ...);
    };
    std::apply(gpubench_take_all, gpubench_tuple);
    return 0;
  }
};

}  // namespace gpubench_entry
