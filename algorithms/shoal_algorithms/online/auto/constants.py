"""Every number that shapes what `auto` answers. None has a unit of the readings."""

# One sample against a prototype, as the excess of `readings.excess`: about standard deviations.
UNUSUAL = 4.0  # past this a sample is novel, and goes to a known prototype that it fits
JUMP = 7.5  # past this it starts a cluster
PRIOR = 4.0  # samples, or windows, that the stream's pooled variance counts for in a prototype's
STRAY = 512  # samples without a visit after which a provisional cluster retires

# Regimes: the present is described over three spans, each four times the one before.
CONTEXT = 16  # samples in the shortest span, unless the setting gives it
CHANGE = 0.8  # the excess of a window at which it is no longer of its regime
MARGIN = 0.5  # by how much less another regime's excess must be, for a window to go there
ALIKE = 0.8  # regimes merge if no excess is left with their deviations shrunk to this share
LEAST_LEVEL = 0.24  # the least deviation of a level, in those of a single reading
LEAST_ACTIVITY = 0.18  # the same for log activity over 64 samples; it falls as the fourth root
FAINT = 0.012  # activity under this share of a reading's whole spread is none
WANDER = 40.0  # how many times wider the variances are of a reading that only wanders
WANDER_SPREAD = 0.15  # and the share of its whole spread that they have at least

# The mixture
SHORT_STAY = 32  # samples interleave if the stream leaps between clusters more often than this
SMOOTH = 0.5  # the correlation of a reading with the one before it that shows time order
LEAPING = 0.4  # the share of its movement that such a stream must then owe to those leaps
MEMORY = 1000  # samples that it is fitted to
GROWTH = 0.2  # the share of them that is new at each fit
LONGEST_STRIDE = 64  # the most samples that one in memory stands for
DIMENSIONS = 16  # principal components, where there are more features
VALLEY = 0.72  # components are one cluster if the density between stays over this share of a peak
END_TO_END = 2.5  # the log of how much deeper it may fall between components that form a line
HABIT = 1.3  # the factor by which that test favours things as they are
TRACKING = 64.0  # samples over which a component's drift is measured
DRIFT_HALF_LIFE = 12.0  # deviations of drift that halve the time which the memory stands for
