"""The tuned numbers of `density`. None has a unit of the readings."""

# The space
DIMENSIONS = 16  # principal components, where there are more; a multiple of `simd.WIDTH`
PER_DIMENSION = 8  # samples that each of them needs
SPIKES = 100  # at each end of a feature's range, one value in so many may be a spike
MARGIN = 0.25  # of the range without them, past which a value is clipped
NARROWEST_MODE = 0.05  # the least share of a feature's variance that is within its modes
SHAPE_ERROR = 3.0  # of that share by chance, times the root of the samples
FLAT = 3  # dimensions in which a component may be as flat as it likes
BLUR = 0.25  # noise added in more, as a share of a component's deviation

# The mixture
CELLS = 48  # that a fit starts from, beyond so many for each component known
CELLS_EACH = 1.5
COARSER = 0.75  # the share of its groups that the next level tried of Ward's hierarchy has
STRENGTHS = (127.0, 31.0, 7.0, 1.0)  # of the prior, beyond the dimensions; the evidence picks one
ROUNDS = 3  # of merges, each after two steps of EM
ROUNDS_WITH_K = 9  # since components that are asked for may overlap, and converge slowly
NEGLIGIBLE = 5.0  # in log likelihood, the lead past which the runner-up gets no share
ONE_BODY = 1.35  # nats, times the root of the samples, by which a partition must beat one Gaussian
FEW = 30  # samples added under that root, so that the first few are allowed some luck too
SAMPLE, SAMPLE_EACH = 2500, 20  # rows that `find_clusters` fits, or so many for each of k
PASSES = 4  # that it makes, each going on from the one before as a stream's searches do

# Its clusters
VALLEY = 0.1  # the log of how far the density may dip between two components of a cluster
END_TO_END = 12.0  # and of how much farther between pieces of a line, over the 4th root of a count
HYSTERESIS = 1.5  # times as readily are components joined that have been one cluster
BRIDGE = 1.0  # the log of how much thinner than two clusters a component that joins them may be
SPIKY = 10  # times as wide as another, and as rare, is a component of spikes

# Novelty
UNUSUAL = 3.5  # the least z-score past which a sample is novel
ORDINARY = 4.0  # a feature within two deviations adds nothing to a z-score
CHANCE = 0.08  # the mean of max(z² - ORDINARY, 0) for a standard normal z
NOVEL_SHARE = 0.01  # of known samples, that the limit is raised to let past
PRIOR = 4.0  # samples that the typical variance counts for in a row's own
YOUTH = 10.0  # rows, at which variances are taken as twice what they seem, like Student's t
UNSEEN_STEP = 0.02  # of its value: the deviation allowed to a reading that has not yet varied
SUPPORT = 3  # samples that it takes to make a cluster
STRAY = 512  # samples without a visit after which a provisional cluster retires

# Drift
TRACKING = 64.0  # samples over which a component's drift is measured
BLOCK = 4  # samples of a component between its moves
SIGNIFICANT = 3.0  # standard errors of drift at which it moves
INERTIA = 0.5  # the share of the velocity that a move implies, which is taken up
FRICTION = 1 - BLOCK / (4 * TRACKING)  # what is left of a velocity after a move
DOUBT = 0.5  # and after a misfit, which may have passed for drift
PLAY = 1.0  # deviations that a component moves before its remembered samples follow
OVERDUE = 6.0  # intervals: a component that waits so long gets only the tail of a neighbour
AT_REST = TRACKING / 4  # residuals of zero that its window then starts with
HEAVIEST = 512.0  # samples that a refit's row counts for, so that it can follow drift

# The memory
MEMORY, SMALL_MEMORY = 1024, 256  # samples, where components overlap and where they do not
CLEAR = 0.995  # the mean responsibility of the winners, where they do not
PER_COMPONENT = 32  # samples at least, and as many for each dimension
LARGEST_MEMORY = 3072
FEWEST_READINGS = 2048  # samples times features that cost too little to go without
MOST_READINGS = 2**19  # and that bound the time of a search
ABSENT = 1 / 8  # of its usual share of the memory, under which a cluster has gone away

# When to search
FIRST_SEARCH = 14  # rows, until which the noise is unknown and nothing is novel
GROWTH = 4  # of a stream from one search to the next, while the fit holds
MISFIT = 25.0  # the CUSUM statistic, in deviations, that brings a search sooner
SLACK = 0.25  # deviations that each sample is forgiven in it
OUTLYING = 2.5  # deviations of a sample's Mahalanobis distance, past which it counts no further
RARE = 1 / 256  # the share of samples that may be far, as spikes are
NOTICE = 1 / 8  # of the memory, which a change may fill before the search that it brings
LEAST_PAUSE = 1 / 4  # of the memory, between two searches
LONGEST_PAUSE = 4096  # rows
