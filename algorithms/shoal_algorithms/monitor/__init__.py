"""What is abnormal: the baseline, the rules and their alarms."""
