"""The numbers that shape what `regimes` answers. None has a unit of the readings."""

# Windows
LENGTHS = (1, 16, 64, 128, 256, 512)  # in samples, unless `context` gives them
HOPS = 4  # windows start this many times within the length of one
LONGEST_LAG = 64  # of the slowest octave of activity
MANY_READINGS = 16  # past which only the fastest octave is kept
LEVEL_FLOOR = 0.02  # a difference or an activity under this share of a reading's range is noise
ACTIVITY_FLOOR = 0.05  # the same for log activity over 64 samples; it falls as the cube root

# Valleys
BANDWIDTH = 0.7  # of the density estimate, in typical steps from one window to the next
WIDEST = 0.05  # and at most, for single samples, as a share of their range
VALLEY = 0.45  # the most density in a valley, as a share of the lower peak
EVIDENCE = 0.2  # windows added to a valley, since an empty one among few shows little
FEWEST = 4  # hops, or samples, on each side of it
FEWEST_CUT = 4 * FEWEST  # and in all
ABRUPT = 0.4  # the least step across it, as a share of the distance between its sides
CONTRAST = 2.0  # and in the usual steps within them; a lone crossing needs half as much more
SHARP = 8.0  # so many make it abrupt however wide the sides are, as in a staircase
APART = 2.0  # sides this many of their widths apart need never have followed each other

# The tree
RAW_BONUS = 5.0  # a cut in the readings themselves is answered with no delay, so it is preferred
MINOR = 0.25  # a cut weaker than this share of the strongest is left out
PLAIN = 5.0  # unless it is in the readings, and its valley this deep, in nats
STAND = 0.1  # or it parts two standing regimes, and has this share
CERTAIN = 2.3  # the depth of a valley at which a standing regime is split
CROSSINGS = 12  # unless it has been crossed so often
WAVE = 256  # or is in the activity of windows so long
MOST_REGIMES = 64  # in one tree, unless `k` asks for more

# Following the stream
FAR = 3.5  # the misfit, about a z-score, past which one sample is novel
FAR_WINDOW = 2.0  # the same for a window, which many features add to
FREE = 2.0  # deviations within which a feature adds nothing to a misfit
RUN = 3  # novel samples in a row that start a regime
MAJOR = 0.2  # if a reading is off by this share of its range
SETTLED = 0.35  # and has since moved by under this share of its leap
FAR_EARLY = 12.25  # the misfit at which the first sample that can be judged starts one alone
STOOD = 32  # usual gaps for which one sample must stand, to count as a stay
STRONG = 2.5  # past this strength of the first cut, for each row, activity counts for less
PARTED = 1.2  # the least gap between two regimes, in the sum of their deviations, that tells
MARGIN = 6.0  # twice the log likelihood ratio by which a window must favour another regime
BLUR = 0.1  # of the gap between two regimes, added to their deviations when choosing
PRIOR = 2.0  # windows that a guess counts for in a regime's variances
ACTIVITY_GUESS = 3.0  # that guess for activity, in its noise floors
LEVEL_GUESS = 0.5  # and for a level, in the deviations of single samples
TELLING = 0.5  # at a birth, a reading tells if it leapt this share as far as the farthest
LEAP = 2 * CONTRAST  # and in hindsight, if it moves by so many usual steps when the regime changes
FEWEST_SAMPLES = 3  # from which a regime knows the variance of a reading
FEWEST_UNMOVED = 10  # or that it has none, as a gauge may not have moved yet
DOUBT = 10.0  # samples until which a regime's deviations are much widened, as by Student's t

# Looking back
MEMORY = 16384  # values that are remembered, in 512 to 8,192 rows
FIRST_TREE = 32  # rows in the memory, before which the readings are only measured
SHORTEST_WAIT = 0.25  # memories of rows between offline steps, on average, which bounds their cost
LONGEST_WAIT = 4  # the same with no birth; before that, a step comes whenever the stream doubles
LONGEST_RUN = 9  # novel samples or windows in a row, for whose end an offline step waits
TRIAL = 4  # windows, of at least 8 samples, for which a new regime is left alone
DISTINCT = 2.0  # the gap, as for `PARTED`, at which two standing regimes need no valley
LASTING = 16  # samples in a stay; for shorter ones that gap is wider in proportion
GLIMPSE = 1 / 32  # a memory with under this share of a profile's windows does not replace it
REDRAWN = 0.02  # the share of remembered rows that must change regime for the past to be retold
FAITHFUL = 0.8, 0.98  # the share of a refit's labels asked of regimes: at least, and at most
