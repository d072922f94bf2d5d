"""What a solution says: coefficient table, metrics, intervals, influence, importance."""
