// The Python-facing half of a PyTorch extension, in the usual form.
#include <torch/extension.h>

// In kernels.cu.
void launch_scale(const float* x, float* y, float factor, int n, bool on_card);

torch::Tensor returns(const torch::Tensor& x, double factor, std::optional<torch::Tensor> bias) {
  TORCH_CHECK(factor > 0, "the factor must be positive");
  torch::Tensor y = torch::empty_like(x);
  launch_scale(x.data_ptr<float>(), y.data_ptr<float>(), factor, x.numel(), x.is_cuda());
  return bias ? y + *bias : y;
}

void writes(torch::Tensor x, torch::Tensor y, double factor) {
  launch_scale(x.data_ptr<float>(), y.data_ptr<float>(), factor, x.numel(), x.is_cuda());
}

std::vector<torch::Tensor> keeps_input(torch::Tensor x, double factor) {
  static const float* first = x.data_ptr<float>();
  torch::Tensor y = torch::empty_like(x);
  launch_scale(first, y.data_ptr<float>(), factor, x.numel(), x.is_cuda());
  return {y};
}

TORCH_LIBRARY(scaling, m) { m.def("returns", &returns); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
  m.def("writes", &writes, "Scales x into y");
  m.def("keeps_input", keeps_input);
}
