// Comes before the user's file, out of reach of its macros. It calls a function on packed values.
#include <cstring>
#include <type_traits>
#include <utility>

namespace gpubench_entry {

// Makes a value from its bytes. A framework's entry code adds its tensors.
template <class Type, class = void> struct Unpacked {
  // Bytes cannot stand for an object that owns something, such as a std::vector.
  static constexpr bool gpubench_is_possible = std::is_trivially_destructible_v<Type>;
  // A copy for each call, since the function may change what it takes by reference.
  alignas(Type) char bytes[sizeof(Type)];
  explicit Unpacked(const char* value) { std::memcpy(bytes, value, sizeof bytes); }
  Type& gpubench_value() { return *reinterpret_cast<Type*>(bytes); }
};

// Takes what the function has returned, and gives its status. Only an enum is one.
template <class Type, class = void> struct Returned {
  static int gpubench_take(const Type& value) {
    if constexpr (std::is_enum_v<Type>) {
      return int(value);
    } else {
      return 0;
    }
  }
};

template <class Type> using Plain = std::remove_cv_t<std::remove_reference_t<Type>>;

template <class Result, class... Parameters, std::size_t... positions>
int call(Result (*function)(Parameters...), const char* const* values,
         std::index_sequence<positions...>) {
  auto invoke = [&]() -> Plain<Result> {
    return function(static_cast<Parameters>(
        Unpacked<Plain<Parameters>>(values[positions]).gpubench_value())...);
  };
  if constexpr (std::is_void_v<Result>) {
    invoke();
    return 0;
  } else {
    return Returned<Plain<Result>>::gpubench_take(invoke());
  }
}

template <class Result, class... Parameters>
int gpubench_apply(Result (*function)(Parameters...), const char* const* values) {
  return call(function, values, std::index_sequence_for<Parameters...>());
}

template <class Result, class... Parameters>
constexpr bool gpubench_can_call(Result (*)(Parameters...)) {
  return (Unpacked<Plain<Parameters>>::gpubench_is_possible && ...);
}

}  // namespace gpubench_entry
