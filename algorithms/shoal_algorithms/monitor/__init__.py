"""What happened to the machine: episodes, time in each regime, the baseline and alarms."""
