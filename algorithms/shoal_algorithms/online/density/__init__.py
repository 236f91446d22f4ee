"""The `density` learner, for streams whose clusters are interleaved. See docs/learners.md.

The offline step, `search`, is a pure function of samples in a `space`. It fits a `mixture`, from
`cells`, by the `evidence` for each `partition`, and then joins components across `valleys`. The
online step, `arrival`, is a kernel: `scoring` and `tracking`. Both measure samples by `gaussians`.
`renewal` runs the first on the `memory` and hands what it finds to the second, as `prototypes` and
their `noise`, at the times that `schedule` sets.
"""
