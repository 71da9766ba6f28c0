defaults: [../base, _self_]
params: {values: values.txt, each: [2, 4]}
variants:
  several:
    source: several.cu
    defines: {EACH: each}
    launch: {threads: (n + each - 1) // each}
    parent: one_each
    change: a thread scales several elements
