"""The planner's policy over a whole map: across start positions (`rollouts`), and across goals (`goal_slice`)."""
