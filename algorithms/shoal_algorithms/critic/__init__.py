"""Learning with a critic: what people say about answers, laid over any learner."""
