"""The numbers that shape what `auto` answers. None has a unit of the readings."""

# One sample against a prototype, by `readings.excess`, which is about standard deviations.
UNUSUAL = 3.5  # past this a sample is novel, and goes to a known prototype that it fits
JUMP = 7.5  # past this it starts a cluster
PRIOR = 4.0  # samples, or windows, that the stream's pooled variance counts for in a prototype's
RECENT = 256  # samples over which moving averages are taken
STRAY = 512  # samples without a visit after which a provisional cluster retires

# Regimes: the present is described over three spans, each four times the one before.
CONTEXT = 16  # samples in the shortest span, unless the setting gives it
CHANGE = 1.3  # the excess of a window at which it is no longer of its regime
MARGIN = 0.5  # by how much less another regime's excess must be, for a window to go there
LEAST_LEVEL = 0.2  # the least deviation of a level, in those of a single reading
LEAST_ACTIVITY = 0.125  # the same for log activity over 64 samples; it falls as the cube root
FAINT = 0.01  # activity under this share of a reading's whole spread is none
WANDER = 10.0  # how many times wider the variances are of a reading that only wanders
WANDER_SPREAD = 0.1  # and the share of its whole spread that their deviations are at least

# Regimes or the mixture
SHORT_STAY = 32  # clusters interleave if the stream goes between them more often than this
SMOOTH = 0.5  # the correlation of a reading with the one before it that shows time order
LEAPING = 0.4  # the share of its movement that such a stream must then owe to those switches
EVIDENCE = 8.0  # nats by which the mixture must beat one Gaussian, to take over

# The mixture
MEMORY = 1000  # samples that it is fitted to
GROWTH = 0.2  # the share of them that is new at each fit
LONGEST_STRIDE = 64  # the most samples that one in memory stands for
DIMENSIONS = 16  # principal components, where there are more features
BLUR = 0.25  # noise added in many dimensions, as a share of a component's deviation
VALLEY = 0.78  # components are one cluster if the density between stays over this share of a peak
END_TO_END = 3.5  # the log of how much deeper it may fall between components that form a line
HABIT = 1.15  # the factor by which that test favours things as they are
TRACKING = 64.0  # samples over which a component's drift is measured
DRIFT_HALF_LIFE = 12.0  # deviations of drift that halve the time which the memory stands for
