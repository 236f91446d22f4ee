"""`shoal worker`: takes jobs from the queue and runs each in a process that it can kill."""
