"""Every learner, under the name that the `algorithm` setting gives it."""

from shoal_algorithms.online.kmeans import KMeans
from shoal_algorithms.online.leader_follower import LeaderFollower
from shoal_algorithms.online.learner import Learner

LEARNERS: dict[str, type[Learner]] = {
    "auto": LeaderFollower,
    "leader_follower": LeaderFollower,
    "kmeans": KMeans,
}
