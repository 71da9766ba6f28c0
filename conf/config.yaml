experiment: loops   # a built-in's name, or the path of your own folder or YAML file
device: auto        # auto, cuda (never falls back) or host (checks on the CPU, times nothing)
check: true         # strict makes narrow rows wrong; given tries no made-up inputs
mode: forward       # forward, backward or both, or a list of these: the pass of a function to time
against: null       # a git revision, such as main: also time each variant as it was there
timing: cold        # cold evicts L2 before every sample; hot does not
load: burst         # sustained times the best rows under seconds of load, and meters their energy
seed: 0             # of the inputs, and of the order within each round
timeout_s: 60       # for each compile, check and sample
setup_timeout_s: null   # for case(), and for each variant's set-up and first calls
margin: 0.01        # a difference must clear this share to count as faster or slower
budget_s: 0.5       # the most time for each row that the timer spends beyond ten repetitions
search_s: null      # search each problem's knobs for about this long; null tries them all
profile: false      # true | best: add Nsight Compute's counters to all rows, or to the best
sanitize: false     # run the checks under compute-sanitizer

defaults:
  - _self_
  - gpubench_experiment   # the chosen experiment.yaml
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  job:
    name: gpubench
    chdir: false
  run:
    dir: ${gpubench_folder:}   # outputs/YYYY-MM-DD/HH-MM-SS-suffix
  sweep:
    dir: ${gpubench_folder:}
    subdir: ${hydra.job.num}
