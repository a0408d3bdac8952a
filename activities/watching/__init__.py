"""What the steps share to watch a target: its faults, its stop conditions and its sources."""
