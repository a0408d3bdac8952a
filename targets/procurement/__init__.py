"""The reference system: a mesh of agents that plans, quotes, reviews, approves, buys and pays for orders."""
