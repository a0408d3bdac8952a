"""The process that applies faults and sees to it that they end."""
