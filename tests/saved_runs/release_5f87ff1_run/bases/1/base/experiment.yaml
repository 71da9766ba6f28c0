question: Does a thread that scales several elements do better?
params: {n: 1048576}
small: {n: 33}
launch: {threads: n, block: 256}
variants:
  one_each: {}
