# SPDX-License-Identifier: GPL-2.0
"""Other people's figures."""

# Paul Chaignon, "The Cost of BPF Tail Calls" (2021), on an Intel Atom C2750 with a static key.
# Nanoseconds for a run of no tail call and of 33, by series and retpoline mode.
CHAIGNON_RUNS = {
    (4, 19): {"on": (21, 772), "off": (18, 429)},
    (5, 4): {"on": (23, 630), "off": (24, 331)},
    (5, 5): {"on": (25, 121), "off": (18, 106)},
    (5, 6): {"on": (24, 117), "off": (25, 145)},
    (5, 7): {"on": (25, 119), "off": (18, 106)},
    (5, 8): {"on": (25, 116), "off": (18, 106)},
    (5, 9): {"on": (25, 115), "off": (18, 106)},
    (5, 10): {"on": (21, 325), "off": (13, 312)},
}
CHAIGNON = {
    (series, mode): (full - empty) / 33
    for series, modes in CHAIGNON_RUNS.items()
    for mode, (empty, full) in modes.items()
}

# Joly and Serman, "Evaluation of tail call costs in eBPF" (2020), section 4.1, on an Intel Xeon
# Silver 4116. Nanoseconds on 5.4 and 5.5: 19 tail calls, and a run of two rulesets of 300 rules.
JOLY_SERMAN_19_CALLS = (497, 101)
JOLY_SERMAN_2X300 = (1333, 1268)

# Toke Høiland-Jørgensen's cover letter for XDP chain calls (2019), with retpolines off.
# Nanoseconds that a second program adds, on the patched kernel, by our name for the way.
CHAIN_CALLS = {"tail_dynamic": 3.0, "model_indexed": 3.0 + 13.4, "model_hashed": 3.0 + 13.4 + 7.9}
