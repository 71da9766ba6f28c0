question: What becomes of a launcher that keeps something from its first call?
params: {n: 1048576}
variants:
  plain: {launcher: plain}
  keeps_in: {launcher: keeps_in}
  keeps_out: {launcher: keeps_out}
  keeps_answer: {launcher: keeps_answer}
  allocates: {launcher: allocates}
