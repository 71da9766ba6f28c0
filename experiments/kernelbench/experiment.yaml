question: How many generated kernels are right, and faster than PyTorch?
problems_from: tries
params:
  problems: bundled/level1  # a file, a level's folder, or the folder that holds the levels
  solutions: bundled/solutions  # a file or a folder
  shards: 1  # cuts the list into so many parts,
  shard: 0  # and takes this one
  compile: false  # adds torch.compile as a second baseline
check: strict
setup_timeout_s: 300
variants:
  pytorch:
    prepare: load_model
    function: forward
  compiled:
    where: compile
    prepare: compile_model
    function: forward
  solution:
    parent: compiled
    change: the generated code
    prebuild: build_solution
    prepare: load_solution
    function: forward
