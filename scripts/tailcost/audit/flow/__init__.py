# SPDX-License-Identifier: GPL-2.0
"""Predicts what the verifier knows at each tail call of a program.

The JIT makes a site direct if the verifier finds one map and one constant key on all paths that it
follows. To predict that without being the verifier, the analysis bounds it from both sides:

- It *knows* no more than the verifier, and follows every path that the verifier may follow.
  One constant key on all of those, even when they are joined wherever they meet, proves "direct".
- It keeps values that the verifier *cannot rule out*. A branch that they take is a branch that the
  verifier follows. Two keys on such paths prove "indirect".

What lies between is "depends". The model is the verifier of Linux 6.12 and later, with a
privileged loader. Where those kernels differ, nothing is known and everything may be ruled out.
"""
