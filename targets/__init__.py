"""What stands at the system under drill."""
