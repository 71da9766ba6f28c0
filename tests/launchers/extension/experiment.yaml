question: Do launchers that take tensors run?
source: [ops.cpp, kernels.cu]
params: {n: 1000}
variants:
  returns: {launcher: returns}
  writes: {launcher: writes}
  keeps_input: {launcher: keeps_input}
  throws: {launcher: returns, args: {factor: -1}}
  biased: {launcher: returns, args: {bias: x}}
