"""Entry points that a running 0.1.0 stack launches by module name. The code is in `drillyard.stack`."""
